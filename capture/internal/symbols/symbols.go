// Package symbols resolves addresses in ELF modules to function, file and line.
package symbols

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"encoding/hex"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ianlancetaylor/demangle"
)

// Resolver resolves addresses, and caches the modules that it reads. It is safe for concurrent use.
type Resolver struct {
	mutex   sync.Mutex
	modules map[[2]string]*module // by path and build id
}

type module struct {
	functions []elf.Symbol // by address
	debug     *dwarf.Data
	units     map[dwarf.Offset][]lineRange // the line tables that have been read
	resolved  map[uint64]place
}

type place struct {
	function, file string
	line           int64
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
		r.modules[key] = readModule(path, buildID)
	}
	m := r.modules[key]
	found, isKnown := m.resolved[address]
	if !isKnown {
		found.function = m.function(address)
		found.file, found.line = m.line(address)
		if IsLibraryHeader(found.file) {
			found.file, found.line = m.inlinedAt(address, found.file, found.line)
		}
		m.resolved[address] = found
	}
	return found.function, found.file, found.line
}

// Distributions install separate debug information here.
const debugFolder = "/usr/lib/debug"

// readModule reads a module, and then looks for separate debug information by build id and by .gnu_debuglink.
func readModule(path, buildID string) *module {
	m := &module{units: map[dwarf.Offset][]lineRange{}, resolved: map[uint64]place{}}
	link := m.read(path, buildID)
	if len(buildID) > 2 && m.debug == nil {
		m.read(filepath.Join(debugFolder, ".build-id", buildID[:2], buildID[2:]+".debug"), buildID)
	}
	folder := filepath.Dir(path)
	for _, candidate := range []string{folder, filepath.Join(folder, ".debug"), filepath.Join(debugFolder, folder)} {
		// A build id is quicker to compare than the checksum of a whole file.
		separate, isWanted := filepath.Join(candidate, link.name), m.debug == nil && link.name != ""
		if isWanted && (buildID != "" || link.isFor(separate)) {
			m.read(separate, buildID)
		}
	}
	return m
}

// debugLink names the file that a module's debug information was moved to.
type debugLink struct {
	name     string
	checksum uint32
}

func debugLinkOf(file *elf.File) debugLink {
	section := file.Section(".gnu_debuglink")
	if section == nil {
		return debugLink{}
	}
	data, err := section.Data()
	if err != nil || len(data) < 8 {
		return debugLink{}
	}
	name, _, _ := strings.Cut(string(data), "\x00")
	return debugLink{filepath.Base(name), file.ByteOrder.Uint32(data[len(data)-4:])}
}

func isPlainFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// isFor reports whether the file at path has the link's checksum.
func (l debugLink) isFor(path string) bool {
	if !isPlainFile(path) {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	checksum := crc32.NewIEEE()
	_, err = io.Copy(checksum, file)
	return err == nil && checksum.Sum32() == l.checksum
}

// read adds the symbols and debug information of one file, provided that it has the recorded build id.
func (m *module) read(path, buildID string) debugLink {
	if !isPlainFile(path) {
		return debugLink{}
	}
	file, err := elf.Open(path)
	if err != nil {
		return debugLink{}
	}
	defer func() { _ = file.Close() }()
	if !hasBuildID(file, buildID) {
		return debugLink{}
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
	return debugLinkOf(file)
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

// lineRange is the addresses of one line's code.
type lineRange struct {
	start, end uint64
	file       *dwarf.LineFile
	line       int
}

func (m *module) line(address uint64) (file string, line int64) {
	if m.debug == nil {
		return "", 0
	}
	unit, err := m.debug.Reader().SeekPC(address)
	if err != nil {
		return "", 0
	}
	if _, isRead := m.units[unit.Offset]; !isRead {
		m.units[unit.Offset] = m.linesOf(unit)
	}
	for _, lines := range m.units[unit.Offset] {
		if lines.start <= address && address < lines.end && lines.file != nil {
			return lines.file.Name, int64(lines.line)
		}
	}
	return "", 0
}

// linesOf reads the whole table, because LineReader.SeekPC misses code in sections out of order.
func (m *module) linesOf(unit *dwarf.Entry) (ranges []lineRange) {
	table, err := m.debug.LineReader(unit)
	if err != nil || table == nil {
		return nil
	}
	previous, next := dwarf.LineEntry{EndSequence: true}, dwarf.LineEntry{}
	for ; table.Next(&next) == nil; previous = next {
		if !previous.EndSequence && previous.Address < next.Address {
			ranges = append(ranges, lineRange{previous.Address, next.Address, previous.File, previous.Line})
		}
	}
	return ranges
}
