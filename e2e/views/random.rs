//! Random views under random changes, each compared with its query after every run. Every run is a new process.
//!
//! Runs are killed, and tables are compacted and purged in between. `SEEDS=1..50` tries other seeds. Queries get deeper
//! with the seed, and a seed takes a third of the shapes.

use std::time::Instant;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::foreign::{Deletion, Foreign, Row};
use super::queries::{SHAPES, fill};
use super::seeds;
use crate::harness::Project;

const ROUNDS: usize = 4;

/// Few values and many NULLs, so that rows repeat and keys meet.
fn rows(random: &mut StdRng, count: usize) -> Vec<Row> {
    let row = |_| Row {
        j: Some(random.random_range(0..6)).filter(|_| random.random_bool(0.85)),
        g: ["a", "b", "c"].choose(random).copied().filter(|_| random.random_bool(0.85)),
        v: Some(random.random_range(0..8)).filter(|_| random.random_bool(0.85)),
        d: Some(random.random()),
    };
    (0..count).map(row).collect()
}

fn change(table: &mut Foreign, random: &mut StdRng) {
    for _ in 0..random.random_range(0..4) {
        let (count, share) = (random.random_range(1..5), *[0.1, 0.1, 0.3, 0.3, 1.0].choose(random).unwrap());
        match random.random_range(0..7) {
            0 => table.delete(Deletion::Rewrite, |_| random.random_bool(share)),
            1 | 2 => table.delete(Deletion::Vector, |_| random.random_bool(share)),
            3 => table.compact(),
            _ => table.append(rows(random, count)),
        }
    }
}

/// Each shape is the top of one view. Views read two foreign tables, a CDC target, and earlier views.
fn views(random: &mut StdRng, seed: usize) -> Vec<(String, String)> {
    let depth = 1 + (seed / 3 + seed) % 3 % 2 + usize::from(seed % 10 == 9);
    let (mut tables, mut views) = (["a", "b", "a", "b", "keyed"].map(str::to_owned).to_vec(), Vec::new());
    for (number, shape) in SHAPES.iter().skip(seed % 3).step_by(3).enumerate() {
        views.push((format!("view{number}"), fill(shape, &tables, depth, random)));
        // Joins of views of joins would grow without bound.
        if !views[number].1.contains("JOIN") && random.random_bool(0.15) {
            tables.push(format!("view{number}"));
        }
    }
    views
}

fn assert_equal_to_queries(project: &Project, views: &[(String, String)], when: &str) {
    for some in views.chunks(8) {
        let tagged: Vec<_> =
            some.iter().map(|(name, query)| format!("SELECT '{name}' AS view, * FROM ({query})")).collect();
        let recomputed = project.sql(&tagged.join(" UNION ALL ")).rows;
        for (name, query) in some {
            let mut expected: Vec<_> =
                recomputed.iter().filter(|row| row[0] == *name).map(|row| row[1..].to_vec()).collect();
            let mut found = project.table(name).rows;
            expected.sort();
            found.sort();
            assert_eq!(found, expected, "{when}, {name}: {query}");
        }
    }
}

fn try_seed(seed: u64) {
    let random = &mut StdRng::seed_from_u64(seed);
    let views = views(random, seed as usize);
    let define = |(name, query): &(String, String)| {
        format!("CREATE MATERIALIZED VIEW {name} REFRESH POLICY INCREMENTAL STRICT AS {query};\n")
    };
    let project = Project::new(&format!(
        "CREATE STREAMING TABLE keyed;
        APPLY CHANGES INTO keyed FROM STREAM(events) KEYS (j, g) APPLY AS DELETE WHEN v > 5 SEQUENCE BY d;\n{}",
        views.iter().map(define).collect::<String>()
    ));
    let [mut a, mut b, mut events] = ["a", "b", "events"].map(|name| Foreign::create(&project, name, rows(random, 12)));
    let started = Instant::now();
    project.run(&[]);
    let length = started.elapsed();
    for round in 1..=ROUNDS {
        change(&mut a, random);
        change(&mut b, random);
        events.append(rows(random, round % 3 * 4));
        if random.random_bool(0.4) {
            let run = project.start(&[]);
            std::thread::sleep(length.mul_f64(random.random()));
            run.kill();
        }
        project.run(&[]);
        assert_equal_to_queries(&project, &views, &format!("seed {seed}, round {round}"));
        let tables = views.iter().map(|(name, _)| name.as_str()).chain(["keyed"]);
        let chore = |table| match random.random_range(0..6) {
            0 => format!("OPTIMIZE {table};"),
            1 => format!("REORG TABLE {table} APPLY (PURGE);"),
            _ => String::new(),
        };
        project.call(&["sql", &(tables.map(chore).collect::<String>() + "SELECT 1")]).succeeded();
    }
    let full = project.sql("SELECT dataset, reason FROM system.batches WHERE strategy = 'full' AND batch > 1");
    assert_eq!(full.rows, Vec::<Vec<String>>::new(), "seed {seed}");
    let incremental = project.sql("SELECT count(*) AS n FROM system.batches WHERE strategy = 'incremental'");
    assert!(incremental.numbers("n")[0] > views.len() as i64);
}

#[test]
fn views_equal_their_queries() {
    seeds(0..3).for_each(try_seed);
}
