package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

type testRow struct {
	number int64
	bits   uint64
	word   string
	list   []int64
}

var testColumns = []Column[testRow]{
	{Name: "key", Key: true},
	{Name: "number", Int: func(r *testRow) *int64 { return &r.number }},
	{Name: "bits", Bits: func(r *testRow) *uint64 { return &r.bits }},
	{Name: "list", List: func(r *testRow) *[]int64 { return &r.list }},
	{Name: "word", Text: &Text[testRow]{
		Get:   func(r *testRow) string { return r.word },
		Parse: func(word string) (func(*testRow), error) { return func(r *testRow) { r.word = word }, nil },
	}},
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// randomRows has runs of equal rows, so that pages are constant or not, and lists that end a page early.
func randomRows(random *rand.Rand, count, longestRun int) (keys []int64, rows []testRow) {
	for key := int64(0); len(rows) < count; key += random.Int64N(3) {
		row := testRow{number: random.Int64() >> random.IntN(64), bits: random.Uint64(), word: fmt.Sprint(random.IntN(20))}
		for range random.IntN(2) * random.IntN(4+20_000/count) {
			row.list = append(row.list, random.Int64())
		}
		for range min(1+random.IntN(longestRun), count-len(rows)) {
			keys, rows = append(keys, key), append(rows, row)
		}
	}
	return keys, rows
}

func TestRowsAreReadAsTheyWereWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	requireRoundTrip(t, random, rowsPerGroup+1000, 5000)
	for _, count := range []int{0, 1, 2, 7, 8, 9, 63, 64, 65, 255, 256, 257, 1000, 5000} {
		for _, longestRun := range []int{1, 3, 20, 700} {
			requireRoundTrip(t, random, count, longestRun)
		}
	}
}

func writeTable(t testing.TB, keys []int64, rows []testRow) (path string) {
	path = filepath.Join(t.TempDir(), "table")
	file, err := os.Create(path)
	must(t, err)
	writer := NewWriter(file, testColumns)
	writer.PageRows = 256
	for i := range rows {
		must(t, writer.WriteKeyed(keys[i], &rows[i]))
	}
	must(t, errors.Join(writer.Close(), file.Close(), CheckPages(path)))
	return path
}

func requireRoundTrip(t *testing.T, random *rand.Rand, count, longestRun int) {
	keys, rows := randomRows(random, count, longestRun)
	path := writeTable(t, keys, rows)
	reader, err := Open(path, testColumns, int64(count))
	must(t, err)
	var got Keyed[testRow]
	for first, end, done := int64(0), int64(0), 0; done < count; first, done = end, done+len(got.Rows) {
		end += 1 + random.Int64N(9)
		must(t, reader.ReadRange(first, end, &got))
		for i := range got.Rows {
			if got.Keys[i] != keys[done+i] || !reflect.DeepEqual(got.Rows[i], rows[done+i]) {
				t.Fatalf("row %d of %d, in runs of up to %d, differs", done+i, count, longestRun)
			}
		}
	}
}

// forged returns a page with no compression and no checksum, so that its bytes reach the decoders.
func forged(encoding format.Encoding, rows, count int32, repetitions, definitions, values []byte) page {
	body := slices.Concat(repetitions, definitions, values)
	data := format.DataPageHeaderV2{NumValues: count, NumRows: rows, Encoding: encoding,
		RepetitionLevelsByteLength: int32(len(repetitions)), DefinitionLevelsByteLength: int32(len(definitions))}
	return page{stored: body, PageHeader: &format.PageHeader{Type: format.DataPageV2, DataPageHeaderV2: thrift.New(data),
		CompressedPageSize: int32(len(body)), UncompressedPageSize: int32(len(body))}}
}

// Any column must refuse any page, or have all of its rows.
func FuzzPages(f *testing.F) {
	deltas, err := parquet.DeltaBinaryPacked.EncodeInt64(nil, []int64{1, 5, 2})
	must(f, err)
	threeZeros, threeOnes := []byte{3 << 1, 0}, []byte{3 << 1, 1}
	for _, values := range [][]byte{nil, deltas, make([]byte, 16), make([]byte, 24), {1, 3 << 1, 0}, {1, 3 << 1, 1}} {
		for _, repetitions := range [][]byte{nil, threeZeros, threeOnes} {
			f.Add(uint8(3), uint8(3), repetitions, threeOnes, values)
		}
	}
	f.Fuzz(func(_ *testing.T, rows, count uint8, repetitions, definitions, values []byte) {
		for _, encoding := range []format.Encoding{format.Plain, format.DeltaBinaryPacked, format.RLEDictionary} {
			for _, column := range testColumns[1:] {
				c := cursor[testRow]{column: &column}
				if column.Text != nil || column.List != nil {
					c.variable = &variable[testRow]{dictionary: []func(*testRow){func(*testRow) {}}}
				}
				err := c.decode(&openFile{decoded: pageCache{}}, forged(encoding, int32(rows), int32(count), repetitions, definitions, values))
				if err == nil && c.rows > 0 && !c.constant() {
					c.fill(make([]testRow, c.rows))
				}
			}
		}
	})
}

func readTable(path string, columns []Column[testRow], rows int64) error {
	reader, err := Open(path, columns, rows)
	if err != nil {
		return err
	}
	return reader.ReadRange(0, math.MaxInt64, &Keyed[testRow]{})
}

// Footers and page headers have no checksum of their own.
func TestNoChangedByteOfATableCausesAPanic(t *testing.T) {
	rows := []testRow{{number: 1, word: "a", list: []int64{1, 2}}, {bits: 2, word: "b"}}
	path := writeTable(t, []int64{0, 1}, rows)
	intact, err := os.ReadFile(path)
	must(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	for at, was := range intact {
		for _, now := range []byte{0, 0xff, was ^ 1, was + 2, was ^ 0x10, was} {
			_, err := file.WriteAt([]byte{now}, int64(at))
			must(t, err)
			err = errors.Join(CheckPages(path), readTable(path, testColumns, int64(len(rows))))
			if now == was {
				must(t, err)
			}
		}
	}
	must(t, file.Close())
}

func TestAPanicOfOursIsNotBlamedOnTheFile(t *testing.T) {
	const ours = "a bug"
	path := writeTable(t, []int64{0}, []testRow{{word: "a"}})
	faulty := Column[testRow]{Name: "word", Text: &Text[testRow]{Parse: func(string) (func(*testRow), error) { panic(ours) }}}
	defer func() {
		cause := recover()
		if cause != ours {
			t.Errorf("got the panic %v", cause)
		}
	}()
	t.Errorf("got the error %v", readTable(path, []Column[testRow]{testColumns[0], faulty}, 1))
}

// The library's decoders would allocate gigabytes for these.
func TestAPageWithMoreValuesThanItsHeaderIsRefused(t *testing.T) {
	const huge = 1<<31 - 1
	deltas := append(binary.AppendUvarint([]byte{0x80, 1, 4}, huge), 0)
	run := append(binary.AppendUvarint(nil, huge<<1), 0)
	_, integersErr := forged(format.DeltaBinaryPacked, 1, 1, nil, nil, deltas).integers(&openFile{}, nil)
	_, indexesErr := forged(format.RLEDictionary, 1, 1, nil, nil, append([]byte{1}, run...)).indexes(&openFile{}, nil)
	_, _, listsErr := forged(format.Plain, 1, 1, run, run, make([]byte, 8)).lists(&openFile{}, nil)
	for _, err := range []error{integersErr, indexesErr, listsErr} {
		if !errors.Is(err, errValueCount) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAFooterWithAListLongerThanItselfIsRefused(t *testing.T) {
	const rowGroupsField, longListOfStructs = 0x49, 0xfc
	encoded := binary.AppendUvarint([]byte{rowGroupsField, longListOfStructs}, 1<<31-1)
	path := filepath.Join(t.TempDir(), "table")
	must(t, os.WriteFile(path, append(binary.LittleEndian.AppendUint32(encoded, uint32(len(encoded))), magic...), 0o666))
	if err := CheckPages(path); !errors.Is(err, errLongList) {
		t.Errorf("got %v", err)
	}
}
