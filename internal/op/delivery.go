package op

// The steps in this file are for an API such as libfabric, in which an access names remote memory by a key, and the
// completion of a write need not mean that it has reached the target.

// Key registers some of the rank's memory under a key or, if Closed is set, ends that registration.
type Key struct {
	At
	Name Scope
	// Base is the address that a remote address of 0 stands for.
	Base             int64
	OnDevice, Closed bool
}

// DeliveryGuarantee says that some of an origin's writes have reached their target, even if their own completions did
// not guarantee that.
type DeliveryGuarantee struct {
	At
	Call                   Call
	Origin, Target, Domain int64
	// It covers the writes with a Serial from First to Last, and the one whose Serial is Signal.
	First, Last, Signal int64
	// AtTarget is set if the target made the Call, and in it received something that is ordered after those writes.
	AtTarget bool
}

// RemoteWriteCount says that the rank has read a counter of the remote writes that have reached it, from all origins.
type RemoteWriteCount struct {
	At
	Call   Call
	Writes int64
}
