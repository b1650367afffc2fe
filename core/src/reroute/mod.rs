//! Sending a job to an engine, and on to the next if that one fails.

pub mod dialects;
