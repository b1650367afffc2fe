//! The `recoup` command.

fn main() -> std::process::ExitCode {
    recoup::cli::main(std::env::args_os()).into()
}
