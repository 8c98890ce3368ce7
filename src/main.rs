//! The `jobtab` program.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// By default freed memory is kept for seconds, which adds a sixth to an import's peak. Kept for
/// about a commit, it is used again and need not be cleared by the system.
#[allow(unsafe_code)]
fn return_freed_memory_soon() {
    const DELAY_MS: std::ffi::c_long = 100;
    // SAFETY: options are not thread-safe, and no other thread has started.
    unsafe { mimalloc::sys::mi_option_set(mimalloc::sys::mi_option_purge_delay, DELAY_MS) }
}

fn main() -> std::process::ExitCode {
    return_freed_memory_soon();
    // A daemon that lost a thread would look healthy and count nothing. A hook and not
    // `panic = "abort"`, with which `cargo bench` compiles every dependency twice.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    jobtab::cli::main()
}
