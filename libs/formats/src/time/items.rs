//! What a pattern is made of.

pub(super) const ERAS: [[&str; 2]; 2] = [["BC", "AD"], ["Before Christ", "Anno Domini"]];

#[derive(Debug, Clone)]
pub(super) enum Item {
    Text(char),
    Field(char, usize),
    Optional(Vec<Item>),
}

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub(super) const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
