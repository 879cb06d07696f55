// Package capture runs jobs under the recorder and converts their journals to traces.
//
// The recorder itself is the C code under recorder/, which is preloaded into each rank. This package shares the
// journal's layout and the digest with it, and always runs in a process of its own. docs/recording.md says what a user
// sees.
//
// # Journals
//
// A journal is the file of binary records that one process's recorder writes; journal.h has its layout. Its newest
// bytes are in a ring in shared memory. A guard process beside each rank copies the ring to a tail file, which other
// machines can read. A journal that is capped (--max-size) or followed (check --follow) is split into files called
// chapters, so that the oldest can be discarded and replaced by a summary.
//
// [Record] runs a job, and [Collect] converts its journals and removes them. [Open] reads a trace without changing it,
// even if journals remain. [Follower] and [Feed] read journals while they grow, and [Trim] discards old chapters.
//
// The following sections give the reasons behind the recorder's design.
//
// # Reading the program's memory
//
// Pages may be protected, unmapped or truncated at any time. So the recorder reads directly only contiguous bytes that
// the library is about to read, or has just read or written. It reads other memory under a fault handler. Watching
// munmap instead would miss free, a truncated file and another thread. Where the handler cannot be relied on, the
// kernel makes the copy, by process_vm_writev or through a pipe: in a thread that blocks the signal, shortly after a
// fault, once the program itself has had the signal, if the C library was loaded first, and on processors other than
// x86-64 and arm64. The arm64 code has run only under an emulator.
//
// Pages that were never touched are not read, unless the machine has swapped. Another thread counts as a possible cause
// of a change only if its CPU clock has advanced, so a sleeping thread never does. Managed GPU memory is read by
// copying, since a load or a kernel would migrate its pages.
//
// # Leaving the job alone
//
// The recorder wraps the program's UCP callbacks, and never adds one. Each callback gets a wrapper of its own, which
// calls it even if recording has stopped. A request without a callback is recorded as complete when the program tests
// it, or at a flush.
//
// A nested call, such as a UCP call that MPI makes, takes no window snapshot. Only if the snapshots at the outer call's
// entry and exit are consecutive do they show that a change happened inside the library.
//
// The ring is mapped from /dev/shm, since a mapped file on a failing disk would kill the job.
//
// The recorder never opens an MPI-IO file, and never asks the library about it. Before Linux 6.13, modification times
// advance in ticks of a few milliseconds, so after a close the recorder waits for the next tick, within a time budget.
// Where it cannot, as with Lustre's whole seconds, a mismatch across that close is only a warning.
package capture
