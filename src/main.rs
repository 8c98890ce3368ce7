//! The `jobtab` program.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // A daemon that lost a thread would look healthy and count nothing. A hook and not
    // `panic = "abort"`, with which `cargo bench` compiles every dependency twice.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    jobtab::cli::main()
}
