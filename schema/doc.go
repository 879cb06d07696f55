// Package schema defines verbatim's trace format: its rows, the table of operations that the
// recorder's wrappers are generated from, and a writer and a validating reader.
//
// A trace is a folder with one manifest and one Parquet file of each table for every recorded
// process. docs/trace-format.md describes it for readers in other languages.
package schema

// FormatVersion is the version of the traces that this package writes, and the newest it reads.
const FormatVersion = 2

// Limits on what a trace may describe. Input that exceeds them is refused.
const (
	MaxRanks      = 1 << 22 // in one job
	MaxTypeDepth  = 256
	MaxListLength = 1 << 26
)
