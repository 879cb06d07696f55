//go:build !long

package stack

// Long is set by the build tag of that name, under which a test tries all of its cases. It chooses no test:
// only a test's name does.
const Long = false
