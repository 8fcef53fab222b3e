//! The tables that a process has opened, with their snapshots. Those that are not in use are kept within a budget.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::Result;
use alluvium_delta::Table;

/// A table counts as in use for this long after it was asked for.
const IN_USE: Duration = Duration::from_secs(60);

pub(crate) struct OpenTables {
    /// By the folder of their log, each with when it was last asked for.
    tables: HashMap<String, (Arc<Table>, Instant)>,
    bytes: usize,
    trimmed: Option<Instant>,
}

impl OpenTables {
    pub fn new(bytes: usize) -> Self {
        Self { tables: HashMap::new(), bytes, trimmed: None }
    }

    pub fn get(&mut self, home: String, now: Instant, open: impl FnOnce() -> Result<Table>) -> Result<Arc<Table>> {
        if self.trimmed.is_none_or(|trimmed| now > trimmed + IN_USE) {
            self.trim(now);
        }
        let table = self.tables.remove(&home).map_or_else(|| open().map(Arc::new), |(table, _)| Ok(table))?;
        self.tables.insert(home, (table.clone(), now));
        Ok(table)
    }

    /// Forgets those that were used longest ago.
    fn trim(&mut self, now: Instant) {
        let is_idle = |(table, used): &(Arc<Table>, Instant)| now > *used + IN_USE && !table.is_shared();
        let mut idle: Vec<_> = self.tables.extract_if(|_, entry| is_idle(entry)).collect();
        idle.sort_by_key(|(_, (_, used))| std::cmp::Reverse(*used));
        let mut bytes = 0;
        self.tables.extend(idle.into_iter().take_while(|(_, (table, _))| {
            bytes += table.memory();
            bytes <= self.bytes
        }));
        self.trimmed = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_idle_tables_beyond_the_budget_are_forgotten() {
        let root = alluvium_store::Stores::default().locate("/nowhere").unwrap();
        let open = || Table::new(String::new(), root.clone(), &root);
        let (mut tables, start) = (OpenTables::new(open().unwrap().memory()), Instant::now());
        let mut get =
            |name: &str, second| tables.get(name.to_owned(), start + Duration::from_secs(second), open).unwrap();
        let _held = get("held", 0);
        for (name, second) in [("oldest", 1), ("newer", 2), ("in use", 50), ("asked for", 100)] {
            get(name, second);
        }
        let mut left: Vec<_> = tables.tables.keys().collect();
        left.sort();
        assert_eq!(left, ["asked for", "held", "in use", "newer"]);
    }
}
