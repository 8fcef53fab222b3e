//! Local files that were read and then renamed, as by log rotation. The ledger follows them in a batch of its own, so that
//! neither the file under its new name nor the one that takes its old name is misjudged.

use std::collections::BTreeMap;

use alluvium_flow::position::{Content, FileState, LedgerEntry};

use super::Listed;
use super::content::Likeness;
use super::judge::Judge;

/// The ledger's new entries, and the new names. `pending` are the files that differ from their entry, or have none.
pub fn find<'a>(judge: &Judge, pending: impl Iterator<Item = &'a Listed>) -> (Vec<LedgerEntry>, Vec<Listed>) {
    let (folder, ledger) = (&judge.folder, &judge.ledger);
    let read = |path: &str| {
        ledger.get(path).filter(|entry| entry.state == FileState::Read).and_then(|entry| Some((entry, entry.content?)))
    };
    let holds = |file: &Listed, content: &Content| folder.likeness(file, content) != Likeness::Other;
    let is_it = |file: &Listed, content: &Content| file.identity == content.identity && holds(file, content);
    let is_settled = |file: &Listed| read(&file.path).is_some_and(|(_, own)| is_it(file, &own));

    // By the old name.
    let mut moves = BTreeMap::new();
    for file in pending.filter(|file| file.tag.is_none() && !folder.is_full_load(file) && !is_settled(file)) {
        // It may be a file that was read under another name, or the copy that is made before a log is emptied.
        let same = ledger.by_identity(file.identity).and_then(|entry| read(&entry.path));
        let has_left = |(entry, content): &(&LedgerEntry, Content)| {
            folder.stat(&entry.path).is_none_or(|there| !is_it(&there, content))
        };
        let copied = file.path.rsplit_once(['.', '-']).and_then(|(stem, _)| read(stem));
        let was_emptied = |(entry, content): &(&LedgerEntry, Content)| {
            folder.stat(&entry.path).is_some_and(|there| !holds(&there, content))
        };
        if let Some((entry, _)) =
            same.filter(has_left).or(copied.filter(was_emptied)).filter(|(_, content)| holds(file, content))
        {
            moves.insert(&entry.path, (entry, file.clone()));
        }
        // The file that had its name may be beside it, under one that the source leaves out.
        if let Some((entry, content)) = read(&file.path).filter(|(entry, _)| !moves.contains_key(&entry.path)) {
            let is_copy =
                |other: &Listed| other.path.starts_with(&file.path) && !is_settled(other) && !holds(file, &content);
            let is_heir =
                |other: &Listed| (content.identity != 0 && other.identity == content.identity) || is_copy(other);
            let heir = folder
                .beside(file)
                .into_iter()
                .find(|other| other.path != file.path && is_heir(other) && holds(other, &content));
            moves.extend(heir.map(|heir| (&entry.path, (entry, heir))));
        }
    }

    let left = moves.values().map(|(entry, _)| LedgerEntry {
        state: FileState::Moved,
        content: None,
        is_to_reload: false,
        ..LedgerEntry::clone(entry)
    });
    let arrived = moves.values().map(|(entry, file)| LedgerEntry {
        path: file.path.clone(),
        modified: if file.size == entry.size { file.modified } else { entry.modified },
        content: entry.content.map(|content| Content { identity: file.identity, ..content }),
        ..LedgerEntry::clone(entry)
    });
    let entries: BTreeMap<_, _> = left.chain(arrived).map(|entry| (entry.path.clone(), entry)).collect();
    (entries.into_values().collect(), moves.into_values().map(|(_, file)| file).collect())
}
