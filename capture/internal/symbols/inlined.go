package symbols

import (
	"debug/dwarf"
	"regexp"
	"slices"
)

var libraryHeader = regexp.MustCompile(`(^|/)rdma/(fabric|fi_\w+)\.h$`)

// IsLibraryHeader reports whether a file is one of libfabric's headers, whose calls are all inline functions.
func IsLibraryHeader(file string) bool { return libraryHeader.MatchString(file) }

// inlinedAt returns the innermost line outside libfabric's headers into which the code at an address was inlined. If
// there is none, it returns the given file and line.
func (m *module) inlinedAt(address uint64, file string, line int64) (string, int64) {
	entries := m.debug.Reader()
	unit, err := entries.SeekPC(address)
	if err != nil {
		return file, line
	}
	table, err := m.debug.LineReader(unit)
	if err != nil || table == nil {
		return file, line
	}
	files := table.Files()
	for {
		entry, err := entries.Next()
		if err != nil || entry == nil || entry.Tag == dwarf.TagCompileUnit {
			return file, line
		}
		if entry.Tag != dwarf.TagInlinedSubroutine || !m.covers(entry, address) {
			continue
		}
		index, _ := entry.Val(dwarf.AttrCallFile).(int64)
		namesFile := index >= 0 && index < int64(len(files)) && files[index] != nil
		if namesFile && !IsLibraryHeader(files[index].Name) {
			file = files[index].Name
			line, _ = entry.Val(dwarf.AttrCallLine).(int64)
		}
	}
}

func (m *module) covers(entry *dwarf.Entry, address uint64) bool {
	ranges, err := m.debug.Ranges(entry)
	return err == nil && slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= address && address < r[1] })
}
