package schema

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/parquet-go/parquet-go"

	"github.com/verbatim-hpc/verbatim/schema/internal/table"
)

// Trace is an open trace. It holds no file open, and its methods are safe for concurrent use.
type Trace struct {
	Dir       string
	Processes []*Process // by rank, then by start
	// Unreadable names the processes that are known to have run, but whose records are missing.
	Unreadable []string

	manifests map[*Process]*manifest
	pieces    *pieceCache
	sites     *sync.Map // site tables by the hash of their file, since many ranks have the same
}

// ErrEmpty is the error for a folder in which no process was recorded.
var ErrEmpty = errors.New("holds no recorded process")

// Open opens the trace in dir, and adds the processes in the folders in more. Of processes with the same name, the
// first counts.
func Open(dir string, more ...string) (*Trace, error) {
	if info, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no trace at %s: the folder does not exist", dir)
	} else if err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file, and a trace is a folder", dir)
	}
	trace := &Trace{Dir: dir, manifests: map[*Process]*manifest{}, sites: &sync.Map{}}
	seen := map[string]bool{}
	for _, folder := range append([]string{dir}, more...) {
		names, err := ProcessNames(folder)
		if err != nil {
			return nil, err
		}
		manifests, err := readManifests(folder, slices.DeleteFunc(names, func(name string) bool { return seen[name] }))
		if err != nil {
			return nil, err
		}
		for _, m := range manifests {
			seen[m.Name] = true
			trace.Processes, trace.manifests[&m.Process] = append(trace.Processes, &m.Process), m
		}
	}
	if len(trace.Processes) == 0 {
		return nil, fmt.Errorf("%s %w", dir, ErrEmpty)
	}
	pieces, err := lru.New[pieceKey, *piece](min(cachedPiecesPerProcess*len(trace.Processes), maxCachedPieces))
	if err != nil {
		return nil, err
	}
	trace.pieces = pieces
	Arrange(trace.Processes)
	tables, _ := os.ReadDir(filepath.Join(dir, eventsFolder))
	for _, entry := range tables {
		if name, isTable := strings.CutSuffix(entry.Name(), ".parquet"); isTable && !seen[name] && !strings.HasPrefix(name, ".") {
			trace.Unreadable = append(trace.Unreadable, name)
		}
	}
	return trace, nil
}

// Arrange aligns the clocks of a folder's processes, gives ranks to those without, and sorts them as in
// Trace.Processes.
func Arrange(processes []*Process) {
	alignClocks(processes)
	numberUnranked(processes)
	slices.SortStableFunc(processes, func(a, b *Process) int {
		return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Start+a.ClockOffset, b.Start+b.ClockOffset))
	})
}

// alignClocks gives all processes that share a clock the largest of their offsets. Each measured its offset by reading
// Unix time and then that clock, so a process that was interrupted in between measured too little.
func alignClocks(processes []*Process) {
	offsets := map[string]int64{}
	for _, process := range processes {
		if offset, known := offsets[process.Clock]; !known || process.ClockOffset > offset {
			offsets[process.Clock] = process.ClockOffset
		}
	}
	for _, process := range processes {
		if process.Clock != "" {
			process.ClockOffset = offsets[process.Clock]
		}
	}
}

// ProcessNames lists the processes that are completely written in dir.
func ProcessNames(dir string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(dir, processesFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		// Copying a folder on a Mac may leave a hidden companion of each file.
		if name, isManifest := strings.CutSuffix(entry.Name(), ".json"); isManifest && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names, nil
}

// ReadProcess reads the manifest of one process in dir.
func ReadProcess(dir, name string) (*Process, error) {
	m, err := readManifest(dir, name)
	if err != nil {
		return nil, err
	}
	return &m.Process, nil
}

// Sites returns a process's call sites by their ID. The caller must not change them.
func (t *Trace) Sites(process *Process) (map[int64]Site, error) {
	path, err := t.manifests[process].verify(sitesFolder)
	if err != nil {
		return nil, err
	}
	hash, err := hashOf(path)
	if err != nil {
		return nil, damaged(path, err)
	} else if known, found := t.sites.Load(hash); found {
		return known.(map[int64]Site), nil
	}
	sites, err := readSites(path)
	if err != nil {
		return nil, damaged(path, err)
	}
	shared, _ := t.sites.LoadOrStore(hash, sites)
	return shared.(map[int64]Site), nil
}

func hashOf(path string) (string, error) {
	hash := sha256.New()
	err := copyFile(hash, path)
	return string(hash.Sum(nil)), err
}

const maxSites = 1 << 22

func readSites(path string) (map[int64]Site, error) {
	if err := table.CheckPages(path); err != nil {
		return nil, err
	}
	input, err := table.OpenPlain(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = input.Close() }()
	info, err := input.Stat()
	if err != nil {
		return nil, err
	}
	var reader *parquet.GenericReader[Site]
	err = table.Guard(func() error {
		file, err := parquet.OpenFile(input, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		if err == nil {
			reader = parquet.NewGenericReader[Site](file)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = table.Guard(reader.Close) }()
	return sitesByID(reader)
}

func sitesByID(reader *parquet.GenericReader[Site]) (map[int64]Site, error) {
	rows := reader.NumRows()
	if rows > maxSites {
		return nil, fmt.Errorf("it has %d rows, and the limit is %d", rows, maxSites)
	}
	sites, batch := map[int64]Site{}, make([]Site, 64)
	for left := rows; left > 0; {
		var count int
		err := table.Guard(func() (err error) {
			count, err = reader.Read(batch)
			return err
		})
		if count == 0 {
			return nil, cmp.Or(err, errors.New("rows are missing"))
		}
		for _, site := range batch[:count] {
			sites[site.ID] = site
		}
		left -= int64(count)
	}
	return sites, nil
}

// Payloads returns a reader of a process's recorded bytes.
func (t *Trace) Payloads(process *Process) (*Payloads, error) {
	// Bytes are read only on demand, so verify now that the file is not truncated or damaged.
	path, err := t.manifests[process].verify(payloadsFolder)
	if err != nil {
		return nil, err
	}
	return &Payloads{path: path, size: process.Rows.PayloadBytes, cache: t.pieces}, nil
}

func damaged(path string, cause error) error {
	if errors.Is(cause, fs.ErrNotExist) {
		return fmt.Errorf("the trace is incomplete: %s is missing", path)
	}
	return fmt.Errorf("%s is truncated or damaged: %w", path, cause)
}
