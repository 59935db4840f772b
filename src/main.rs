#[global_allocator]
static ALLOCATOR: millrace::limits::Counting = millrace::limits::Counting;

fn main() -> std::process::ExitCode {
    // Milliseconds until freed memory goes back to the system. With the usual second, peaks are a third higher.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    millrace::limits::adapt();
    millrace::shell::main()
}
