package capture

// summary stands for the chapters of a journal that have been discarded.
type summary struct{ Position int64 }

func readSummary(string) (*summary, error) { return nil, nil }
