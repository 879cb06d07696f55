//go:build !long

package stack

// Long is set by the build tag of that name, under which the slow cases run too.
const Long = false
