# The linker takes it as a script.
lib/libverbatim.so: capture/recorder/ofi/version.ld
