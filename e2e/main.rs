//! End-to-end tests. They drive real `alluvium` processes, and read the tables back with delta-kernel.

mod cases;
mod cdc;
mod core;
mod harness;
mod ingest;
mod tables;
mod views;
