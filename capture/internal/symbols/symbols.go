// Package symbols resolves addresses in ELF modules to function, file and line.
package symbols

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ianlancetaylor/demangle"
)

// Resolver remembers the modules that it has read. Several goroutines may use it.
type Resolver struct {
	mutex   sync.Mutex
	modules map[[2]string]*module
}

type module struct {
	functions []elf.Symbol // by address
	debug     *dwarf.Data
	lines     map[uint64]dwarf.LineEntry
}

// NewResolver returns a resolver that has read nothing.
func NewResolver() *Resolver { return &Resolver{modules: map[[2]string]*module{}} }

// Resolve returns as much as the module tells of an address. It returns nothing if the file is
// gone or is no longer the build that was recorded.
func (r *Resolver) Resolve(path, buildID string, address uint64) (function, file string, line int64) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	key := [2]string{path, buildID}
	if r.modules[key] == nil {
		r.modules[key] = &module{lines: map[uint64]dwarf.LineEntry{}}
		r.modules[key].read(path, buildID)
		if len(buildID) > 2 { // where distributions install separate debug information
			r.modules[key].read(filepath.Join("/usr/lib/debug/.build-id", buildID[:2], buildID[2:]+".debug"), buildID)
		}
	}
	m := r.modules[key]
	if entry := m.line(address); entry.File != nil {
		file, line = entry.File.Name, int64(entry.Line)
	}
	return m.function(address), file, line
}

func (m *module) read(path, buildID string) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	file, err := elf.Open(path)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	if !hasBuildID(file, buildID) {
		return
	}
	static, _ := file.Symbols()
	dynamic, _ := file.DynamicSymbols()
	m.functions = slices.DeleteFunc(slices.Concat(m.functions, static, dynamic), func(symbol elf.Symbol) bool {
		return elf.ST_TYPE(symbol.Info) != elf.STT_FUNC || symbol.Size == 0
	})
	slices.SortFunc(m.functions, func(a, b elf.Symbol) int { return cmp.Compare(a.Value, b.Value) })
	if debug, err := file.DWARF(); err == nil {
		m.debug = debug
	}
}

func hasBuildID(file *elf.File, buildID string) bool {
	section := file.Section(".note.gnu.build-id")
	if section == nil {
		return buildID == ""
	}
	note, err := section.Data()
	return err == nil && strings.HasSuffix(hex.EncodeToString(note), buildID)
}

func (m *module) function(address uint64) string {
	after, _ := slices.BinarySearchFunc(m.functions, address+1, func(symbol elf.Symbol, bound uint64) int {
		return cmp.Compare(symbol.Value, bound)
	})
	if after == 0 || address-m.functions[after-1].Value >= m.functions[after-1].Size {
		return ""
	}
	return demangle.Filter(m.functions[after-1].Name, demangle.NoParams)
}

func (m *module) line(address uint64) dwarf.LineEntry {
	entry, known := m.lines[address]
	if known || m.debug == nil {
		return entry
	}
	if unit, err := m.debug.Reader().SeekPC(address); err == nil {
		if table, err := m.debug.LineReader(unit); err == nil && table != nil {
			entry = search(table, address)
		}
	}
	m.lines[address] = entry
	return entry
}

// search scans the whole table, because LineReader.SeekPC misses code in sections out of order.
func search(table *dwarf.LineReader, address uint64) dwarf.LineEntry {
	previous, next := dwarf.LineEntry{EndSequence: true}, dwarf.LineEntry{}
	for ; table.Next(&next) == nil; previous = next {
		if !previous.EndSequence && previous.Address <= address && address < next.Address {
			return previous
		}
	}
	return dwarf.LineEntry{}
}
