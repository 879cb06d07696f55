package schema

import (
	"fmt"
	"path/filepath"
)

// Site is a place in the program that made calls.
type Site struct {
	ID       int64  `parquet:"site"`
	Module   string `parquet:"module"`
	Offset   int64  `parquet:"module_offset"`
	Function string `parquet:"function"`
	File     string `parquet:"file"`
	Line     int64  `parquet:"line"`
}

// String returns the site as people name it: file and line, or else function or module.
func (s Site) String() string {
	switch {
	case s.File != "":
		return fmt.Sprintf("%s:%d", filepath.Base(s.File), s.Line)
	case s.Module == "":
		return "unknown"
	case s.Function != "":
		return fmt.Sprintf("%s (%s+%#x)", s.Function, filepath.Base(s.Module), s.Offset)
	}
	return fmt.Sprintf("%s+%#x", filepath.Base(s.Module), s.Offset)
}
