//! What a batch does to the rows that its table has.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The table's rows and columns stay.
    Append,
    /// The table gets these rows and columns and no others.
    Replace,
}
