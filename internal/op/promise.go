package op

// These steps are for an API whose accesses name their memory by a key, and whose completions need not mean that a write
// has reached its target.

// Key says that peers may name some of the rank's memory by a key, or no longer.
type Key struct {
	At
	Name Scope
	// Base is the address that a remote address of 0 stands for.
	Base             int64
	OnDevice, Closed bool
}

// DeliveryGuarantee says that some writes of an origin's have reached their target, whatever their own completions meant.
type DeliveryGuarantee struct {
	At
	Call                   Call
	Origin, Target, Domain int64
	// It covers the writes with a Serial from First to Last, and the one whose Serial is Signal.
	First, Last, Signal int64
	// AtTarget is set if the target made the call, which received something that follows those writes.
	AtTarget bool
}

// RemoteWriteCount says that the rank has seen how many writes with a key have reached it, from all origins.
type RemoteWriteCount struct {
	At
	Call   Call
	Writes int64
}
