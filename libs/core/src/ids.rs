//! The random numbers that name things, each in a type of its own. They are stored as plain numbers, and 0 stands for none.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::world;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub i64);

        impl $name {
            pub const NONE: Self = Self(0);

            pub fn random() -> Self {
                Self(world::unique_id())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, f)
            }
        }

        impl fmt::LowerHex for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::LowerHex::fmt(&self.0, f)
            }
        }
    )*};
}

ids! {
    /// Of a proposed change, and of the commit that has it.
    ChangeId,
    /// Of the file of a table's checkpoint.
    CheckpointId,
    /// Of a full refresh.
    Generation,
    /// Of where a flow stands. It is new with every batch.
    ProgressId,
}
