//! A source's options with their [secrets](alluvium_core::secrets) filled in.

use alluvium_core::{Result, reach};
use alluvium_pipeline::options::Options;
use alluvium_syntax::constant::Piece;

/// It has no `Debug`.
#[derive(Clone)]
pub struct Revealed {
    pub values: Vec<(String, String)>,
}

impl Revealed {
    pub fn new(options: &Options) -> Result<Self> {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Secret { scope, key } => reach::secret(scope, key),
        };
        let values =
            options.0.iter().map(|(name, value)| Ok((name.clone(), value.0.iter().map(text).collect::<Result<_>>()?)));
        Ok(Self { values: values.collect::<Result<_>>()? })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}
