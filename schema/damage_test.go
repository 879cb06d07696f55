package schema

import (
	"bytes"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/verbatim-hpc/verbatim/schema/internal/table"
)

var tableFolders = []string{eventsFolder, snapshotsFolder, completionsFolder, payloadsFolder, sitesFolder}

func edit(t testing.TB, path string, change func([]byte) []byte) {
	t.Helper()
	contents, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, change(contents), 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// dropChecksums does what someone who forges a trace would.
func dropChecksums(t testing.TB, dir string) {
	edit(t, manifestPath(dir, "p"), func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("checksum"), []byte("unused")) })
}

func TestEveryFlippedBitOfAManifestIsRefusedOrHarmless(t *testing.T) {
	dir := write(t, randomEvents(3), []byte{1})
	want, err := ReadProcess(dir, "p")
	must(t, err)
	intact, err := os.ReadFile(manifestPath(dir, "p"))
	must(t, err)
	for at := range intact {
		edit(t, manifestPath(dir, "p"), func([]byte) []byte {
			spoiled := bytes.Clone(intact)
			spoiled[at] ^= 1 << (at % 8)
			return spoiled
		})
		if got, err := ReadProcess(dir, "p"); err == nil && !reflect.DeepEqual(got, want) {
			t.Errorf("byte %d changed what was read: %+v", at, got)
		}
	}
}

func TestAManifestThatAnEditorSavedIsTheSame(t *testing.T) {
	events, payload := randomEvents(3), []byte{1}
	dir := write(t, events, payload)
	edit(t, manifestPath(dir, "p"), func(text []byte) []byte {
		return append([]byte("\uFEFF"), regexp.MustCompile(`\n *`).ReplaceAll(text, []byte("\r\n\t"))...)
	})
	if same, err := readAll(dir, events, payload); !same || err != nil {
		t.Errorf("same: %v, error: %v", same, err)
	}
}

func TestAPageThatDecompressesPastTheLimitIsRefused(t *testing.T) {
	dir := write(t, nil, []byte{1})
	dropChecksums(t, dir)
	var bomb bytes.Buffer
	file := table.NewFile(&bomb, payloadSchema, parquet.SkipPageBounds("bytes"))
	_, err := file.WriteRows([]parquet.Row{{parquet.ByteArrayValue(make([]byte, 17<<20)).Level(0, 0, 0), parquet.Int64Value(0).Level(0, 0, 1)}})
	must(t, err)
	must(t, file.Close())
	must(t, os.WriteFile(tablePath(dir, payloadsFolder, "p"), bomb.Bytes(), 0o666))
	if _, err := readAll(dir, nil, []byte{1}); err == nil || !strings.Contains(err.Error(), "the limit is") {
		t.Errorf("got %v", err)
	}
}

// A table can be a link to a file of the kernel's, which passes for a plain and empty one but may never end.
func TestAFileIsReadNoFurtherThanItsSize(t *testing.T) {
	var read bytes.Buffer
	must(t, copyFile(&read, "/proc/self/status"))
	if read.Len() > 0 {
		t.Errorf("read %d bytes of a file whose size is 0", read.Len())
	}
}

// The readers must return, with an error or without, whatever is written over a part of a table.
func FuzzTables(f *testing.F) {
	random := rand.New(rand.NewPCG(9, 10))
	for i := range 200 {
		f.Add(uint8(i), random.Uint32(), randomBytes(64)[random.IntN(60):][:1+random.IntN(4)])
	}
	events, payload := randomEvents(40), randomBytes(300)
	dir := write(f, events, payload)
	dropChecksums(f, dir)
	f.Fuzz(func(t *testing.T, which uint8, at uint32, patch []byte) {
		path := tablePath(dir, tableFolders[int(which)%len(tableFolders)], "p")
		edit(t, path, func(contents []byte) []byte {
			intact := bytes.Clone(contents)
			t.Cleanup(func() { edit(t, path, func([]byte) []byte { return intact }) })
			copy(contents[int(at)%len(contents):], patch)
			return contents
		})
		if _, err := readAll(dir, events, payload); err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
