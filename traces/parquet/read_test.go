package parquet_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/verbatim-hpc/verbatim/schema"
)

// rankReader reads up to so many of a rank's events, and reports whether there were any.
type rankReader func(events int) bool

// BenchmarkRead reads all ranks in turns, as the checker does. The library is spared the checksum
// of each file, the limits, and joining and validating events, so the ratio is a lower bound.
func BenchmarkRead(b *testing.B) {
	forEachJob(b, func(b *testing.B, trace *schema.Trace) {
		var events int64
		for _, process := range trace.Processes {
			events += process.Rows.Events
		}
		ours, library := ourReaders(b, trace), libraryReaders(b, trace)
		oursKiB, libraryKiB := heldByEach(trace, ours), heldByEach(trace, library)
		compare(b, events, "event", func() { readInTurns(trace, ours) }, func() { readInTurns(trace, library) })
		b.ReportMetric(oursKiB, "KiB/rank")
		b.ReportMetric(libraryKiB, "library-KiB/rank")
	})
}

func openAll(trace *schema.Trace, open func(*schema.Process) rankReader) (readers []rankReader) {
	for _, process := range trace.Processes {
		readers = append(readers, open(process))
	}
	return readers
}

func readInTurns(trace *schema.Trace, open func(*schema.Process) rankReader) {
	const eventsPerTurn = 256
	for readers := openAll(trace, open); len(readers) > 0; {
		readers = slices.DeleteFunc(readers, func(read rankReader) bool { return !read(eventsPerTurn) })
	}
}

// heldByEach returns the KiB that a reader holds in its first pages.
func heldByEach(trace *schema.Trace, open func(*schema.Process) rankReader) float64 {
	readers := openAll(trace, open)
	for _, read := range readers {
		read(16)
	}
	held := liveKiB()
	runtime.KeepAlive(readers)
	return (held - liveKiB()) / float64(len(trace.Processes))
}

func ourReaders(b *testing.B, trace *schema.Trace) func(*schema.Process) rankReader {
	var batch schema.Batch
	return func(process *schema.Process) rankReader {
		reader, err := trace.Events(process)
		must(b, err)
		return func(events int) bool {
			_, err := reader.Read(&batch, events)
			if !errors.Is(err, io.EOF) {
				must(b, err)
			}
			return err == nil
		}
	}
}

func libraryReaders(b *testing.B, trace *schema.Trace) func(*schema.Process) rankReader {
	var cells []int64
	schemas := map[string]*parquet.Schema{}
	return func(process *schema.Process) rankReader {
		var tables []*libraryTable
		for _, folder := range []string{"events", "snapshots", "completions"} {
			table := &libraryTable{input: &reopened{path: filepath.Join(trace.Dir, folder, process.Name+".parquet")}}
			table.file = table.input.openParquet(b, parquet.SkipPageIndex(true), parquet.FileSchema(schemas[folder]))
			table.columns, schemas[folder] = make([]libraryColumn, len(table.file.RowGroups()[0].ColumnChunks())), table.file.Schema()
			tables = append(tables, table)
		}
		var done int64
		return func(events int) bool {
			done = min(done+int64(events), process.Rows.Events)
			for _, table := range tables {
				table.readUpTo(b, table.file.NumRows()*done/process.Rows.Events, &cells)
			}
			return done < process.Rows.Events
		}
	}
}

// reopened is a file that is open only from its first use in a turn until the end of that turn.
type reopened struct {
	path string
	file *os.File
}

func (r *reopened) ReadAt(buffer []byte, offset int64) (_ int, err error) {
	if r.file == nil {
		r.file, err = os.OpenFile(r.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return 0, err
		}
	}
	return r.file.ReadAt(buffer, offset)
}

func (r *reopened) endTurn() {
	if r.file != nil {
		_ = r.file.Close()
		r.file = nil
	}
}

func (r *reopened) openParquet(b *testing.B, options ...parquet.FileOption) *parquet.File {
	defer r.endTurn()
	info, err := os.Stat(r.path)
	must(b, err)
	options = append(options, parquet.SkipBloomFilters(true), parquet.SkipMagicBytes(true), parquet.ReadBufferSize(512))
	file, err := parquet.OpenFile(r, info.Size(), options...)
	must(b, err)
	return file
}

// libraryTable reads a table through parquet-go's pages, and takes their values in bulk.
type libraryTable struct {
	input   *reopened
	file    *parquet.File
	columns []libraryColumn
	row     int64
}

type libraryColumn struct {
	group int
	pages parquet.Pages
	rows  int     // left in the page
	rest  []int64 // their values, unless they are all the same or not integers
}

// readUpTo spreads the varying columns of integers over rows of cells.
func (t *libraryTable) readUpTo(b *testing.B, end int64, cells *[]int64) {
	defer t.input.endTurn()
	width := len(t.columns)
	for t.row < end {
		count := int(min(end-t.row, 64))
		for i := range t.columns {
			if t.columns[i].rows == 0 {
				t.turnPage(b, i)
			}
			count = min(count, t.columns[i].rows)
		}
		strip := slices.Grow((*cells)[:0], count*width)[:count*width]
		clear(strip)
		for i := range t.columns {
			column := &t.columns[i]
			column.rows -= count
			if column.rest != nil {
				for row, value := range column.rest[:count] {
					strip[row*width+i] = value
				}
				column.rest = column.rest[count:]
			}
		}
		*cells, t.row = strip, t.row+int64(count)
	}
	if t.row == t.file.NumRows() {
		for _, column := range t.columns {
			must(b, column.pages.Close())
		}
		t.columns = nil
	}
}

func (t *libraryTable) turnPage(b *testing.B, index int) {
	column := &t.columns[index]
	if column.pages == nil {
		column.pages = t.file.RowGroups()[column.group].ColumnChunks()[index].Pages()
	}
	page, err := column.pages.ReadPage()
	if errors.Is(err, io.EOF) {
		must(b, column.pages.Close())
		*column = libraryColumn{group: column.group + 1}
		t.turnPage(b, index)
		return
	}
	must(b, err)
	// The library keeps the last page of each column, so its values outlive this.
	defer parquet.Release(page)
	column.rows, column.rest = int(page.NumRows()), nil
	if page.Dictionary() != nil || page.RepetitionLevels() != nil {
		return
	}
	data := page.Data()
	values := data.Int64()
	if !slices.Equal(values[1:], values[:len(values)-1]) {
		column.rest = values
	}
}

// BenchmarkPayloads reads every row of each rank's payloads. The library is spared the limits.
func BenchmarkPayloads(b *testing.B) {
	const rowBytes = 64 << 10
	forEachJob(b, func(b *testing.B, trace *schema.Trace) {
		size := trace.Processes[0].Rows.PayloadBytes
		if size == 0 {
			b.Skip("it has no payloads")
		}
		ours := func() {
			for _, process := range trace.Processes {
				payloads, err := trace.Payloads(process)
				must(b, err)
				for start := int64(0); start < size; start += rowBytes {
					_, err = payloads.Bytes(start, 1)
					must(b, err)
				}
			}
		}
		library := func() {
			for _, process := range trace.Processes {
				input := &reopened{path: filepath.Join(trace.Dir, "payloads", process.Name+".parquet")}
				file := input.openParquet(b)
				for row := range file.NumRows() {
					pages := file.RowGroups()[row/64].ColumnChunks()[0].Pages()
					must(b, pages.SeekToRow(row%64))
					page, err := pages.ReadPage()
					must(b, err)
					data := page.Data()
					bytes, _ := data.ByteArray()
					runtime.KeepAlive(slices.Clone(bytes))
					parquet.Release(page)
					must(b, pages.Close())
					input.endTurn()
				}
			}
		}
		ours() // verifies the checksums, once
		compare(b, int64(len(trace.Processes)), "rank", ours, library)
	})
}
