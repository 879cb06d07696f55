package schema

// Omissions says what the user chose not to keep of a process.
type Omissions struct {
	// Ranks lists the ranks that were to be recorded, as in "0-3,8". It is empty if all were.
	Ranks string `json:"ranks,omitempty"`
	// Sizes is the range of buffer sizes that were read, as in "1024-65536". It is empty if all were.
	Sizes string `json:"sizes,omitempty"`
}
