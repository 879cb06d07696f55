package explain

// Other is a payload that was not meant for a destination, but that a faulty library might deliver there.
type Other struct {
	Digest uint64
	Length int64
	Kind   string
	// Describe completes "it holds ...".
	Describe func() string
}

// OtherPayload tests whether the destination holds exactly one of the payloads in t.Others.
func OtherPayload(t *Transfer) *Explanation {
	arrived := t.To.Payload()
	for _, other := range t.Others {
		if other.Digest == arrived.Digest && other.Length == arrived.Length && !t.To.IsUntouched() {
			return &Explanation{Kind: other.Kind, Message: "got " + other.Kind, Text: "it holds " + other.Describe()}
		}
	}
	return nil
}
