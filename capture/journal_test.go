package capture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/verbatim-hpc/verbatim/capture/internal/symbols"
	"github.com/verbatim-hpc/verbatim/schema"
)

// discard is a sink that keeps nothing.
type discard struct{}

func (discard) Write(*schema.Event) error          { return nil }
func (discard) WritePayload([]byte) (int64, error) { return 0, nil }
func (discard) SetJobSize(int64)                   {}

// readJournal must return, with an error or without.
func readJournal(t *testing.T, dir string, contents []byte) error {
	if err := os.WriteFile(journalPath(dir, "p"), contents, 0o666); err != nil {
		t.Fatal(err)
	}
	files, err := openJournalFiles(dir, "p")
	if err != nil {
		t.Fatal(err)
	}
	defer files.close()
	input := &journal{journalFiles: files}
	if err := input.start(); err != nil {
		return err
	}
	return newConverter(discard{}, symbols.NewResolver()).run(input)
}

// A rank creates its ring before it gives it a size, and writes the journal's header after that.
func TestARingWithoutASizeIsDamageOnlyOnceTheJournalHasBegun(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, journalsFolder), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, journalsFolder, "p.ring"), nil, 0o666); err != nil {
		t.Fatal(err)
	}
	if err := readJournal(t, dir, nil); !errors.Is(err, ErrNotYet) {
		t.Errorf("want a journal that can be read later, got %v", err)
	}
	if err := readJournal(t, dir, []byte("a header")); err == nil || errors.Is(err, ErrNotYet) {
		t.Errorf("want damage, got %v", err)
	}
}

// The reference journal is of version 1, whose records have no check to stop a mutation early.
func FuzzJournal(f *testing.F) {
	paths, _ := filepath.Glob("../traces/reference/v1/journals/*.journal")
	intact, err := os.ReadFile(paths[0])
	if err != nil {
		f.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		spoiled := bytes.Clone(intact)
		for range 1 + random.IntN(8) {
			word := spoiled[16+8*random.IntN(len(spoiled)/8-2):]
			extremes := []uint64{0, 1 << 63, ^uint64(0), random.Uint64(), random.Uint64N(64)<<8 | random.Uint64N(14)}
			binary.LittleEndian.PutUint64(word, extremes[random.IntN(len(extremes))])
		}
		f.Add(spoiled[:len(spoiled)-random.IntN(2)*random.IntN(len(spoiled))])
	}
	dir := f.TempDir()
	if err := os.Mkdir(filepath.Join(dir, journalsFolder), 0o777); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, contents []byte) {
		if err := readJournal(t, dir, contents); err != nil && bytes.Equal(contents, intact) {
			t.Error(err)
		}
	})
}
