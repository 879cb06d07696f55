package explain

// Other is a payload that was not meant for a destination.
type Other struct {
	Digest uint64
	Length int64
	Kind   string
	// Describe completes "it holds ...".
	Describe func() string
}

// OtherPayload fits a destination that has exactly one of the transfer's other payloads.
func OtherPayload(t *Transfer) *Explanation {
	arrived := t.To.Payload()
	for _, other := range t.Others {
		if other.Digest == arrived.Digest && other.Length == arrived.Length && !t.To.IsUntouched() {
			return &Explanation{Kind: other.Kind, Message: "got " + other.Kind, Text: "it holds " + other.Describe()}
		}
	}
	return nil
}
