// LLVM has static objects of its own, many made on first use. At exit they would be destroyed before an older object
// of the host's, whose destructor may still compile, or under a thread that is compiling. So the shared library is
// linked with `--wrap=__cxa_atexit`, and this drops its registrations. The host's own are not affected.

// NOLINTNEXTLINE(*-reserved-identifier, cert-dcl*, readability-identifier-naming)
extern "C" int __wrap___cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/, void* /*library*/) { return 0; }
