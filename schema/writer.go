package schema

import (
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/schema/internal/table"
)

// Writer writes one process's part of a trace. Nothing appears under its final name until Close,
// and the manifest appears last, so an interrupted writer leaves no half-written process.
type Writer struct {
	// Durable makes Close wait until the files are on their disk, for a caller that then removes its only other copy.
	Durable bool

	dir         string
	process     Process
	calls       map[*Operation]*int64
	lastCalls   [2]callCount           // a cache of calls, since programs mostly repeat a few
	files       map[string]*os.File    // by final path
	checksums   map[string]hash.Hash32 // by folder
	events      *table.Writer[Event]
	snapshots   *table.Writer[Snapshot]
	completions *table.Writer[Completion]
	payloads    *payloadWriter
}

// Create starts writing the named process into the trace in dir. Only the owner can read the files.
func Create(dir, name string) (*Writer, error) {
	if err := private.MakeFolder(dir); err != nil {
		return nil, err
	}
	w := &Writer{dir: dir, calls: map[*Operation]*int64{}, files: map[string]*os.File{}, checksums: map[string]hash.Hash32{}}
	w.process = Process{Name: name, Calls: map[string]int64{}}
	paths := []string{manifestPath(dir, name)}
	for _, folder := range []string{eventsFolder, snapshotsFolder, completionsFolder, payloadsFolder, sitesFolder} {
		paths = append(paths, tablePath(dir, folder, name))
	}
	for _, path := range paths {
		err := private.MakeFolder(filepath.Dir(path))
		if err == nil {
			w.files[path], err = private.Create(path + ".partial")
		}
		if err != nil {
			delete(w.files, path)
			w.Abandon()
			return nil, err
		}
	}
	w.events = table.NewWriter(w.file(eventsFolder), eventColumns)
	w.snapshots = table.NewWriter(w.file(snapshotsFolder), snapshotColumns)
	w.completions = table.NewWriter(w.file(completionsFolder), completionColumns)
	w.payloads = newPayloadWriter(w.file(payloadsFolder))
	return w, nil
}

func (w *Writer) file(folder string) io.Writer {
	w.checksums[folder] = newChecksum()
	return io.MultiWriter(w.files[tablePath(w.dir, folder, w.process.Name)], w.checksums[folder])
}

// SetJobSize makes pages smaller for a larger job, since a reader holds pages of every rank at once.
func (w *Writer) SetJobSize(ranks int64) {
	rows := int(min(max(1<<22/max(ranks, 1), 256), table.MaxPageRows))
	w.events.PageRows, w.snapshots.PageRows, w.completions.PageRows = rows, rows, rows
}

// Write appends an event with its snapshots and completions.
func (w *Writer) Write(event *Event) error {
	rows := &w.process.Rows
	for i := range event.Snapshots {
		if err := w.snapshots.WriteKeyed(rows.Events, &event.Snapshots[i]); err != nil {
			return err
		}
	}
	for i := range event.Completions {
		if err := w.completions.WriteKeyed(rows.Events, &event.Completions[i]); err != nil {
			return err
		}
	}
	rows.Events++
	rows.Snapshots += int64(len(event.Snapshots))
	rows.Completions += int64(len(event.Completions))
	if event.Phase&PhaseEntry != 0 {
		w.count(event.Operation)
	}
	w.process.Threads = max(w.process.Threads, event.Thread+1)
	return w.events.Write(event)
}

type callCount struct {
	operation *Operation
	count     *int64
}

func (w *Writer) count(operation *Operation) {
	for _, last := range &w.lastCalls {
		if last.operation == operation {
			*last.count++
			return
		}
	}
	if w.calls[operation] == nil {
		w.calls[operation] = new(int64)
	}
	*w.calls[operation]++
	w.lastCalls = [2]callCount{{operation, w.calls[operation]}, w.lastCalls[0]}
}

// WritePayload appends data to the process's payloads, and returns its offset, for use as a snapshot's Data.
func (w *Writer) WritePayload(data []byte) (int64, error) {
	start := w.process.Rows.PayloadBytes
	w.process.Rows.PayloadBytes += int64(len(data))
	return start, w.payloads.write(data)
}

// Close completes the process. It fills in the manifest's version, name and counts.
func (w *Writer) Close(process Process, sites []Site) error {
	defer w.Abandon()
	for operation, count := range w.calls {
		w.process.Calls[operation.Name] += *count
	}
	process.FormatVersion, process.Name = FormatVersion, w.process.Name
	process.Rows, process.Calls, process.Threads = w.process.Rows, w.process.Calls, w.process.Threads
	err := errors.Join(w.events.Close(), w.snapshots.Close(), w.completions.Close(), w.payloads.close(),
		parquet.Write(w.file(sitesFolder), sites))
	m, last := manifest{Process: process, Tables: map[string]uint32{}}, manifestPath(w.dir, process.Name)
	for folder, checksum := range w.checksums {
		m.Tables[folder] = checksum.Sum32()
	}
	err = errors.Join(err, m.write(w.files[last]))
	for path := range w.files {
		if err == nil && path != last {
			err = w.publish(path)
		}
	}
	if err != nil {
		return err
	}
	if err := w.publish(last); err != nil || !w.Durable {
		return err
	}
	// Some file systems cannot sync a folder, and have no need to.
	if folder, err := os.Open(filepath.Dir(last)); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return nil
}

// publish closes a file and gives it its final name.
func (w *Writer) publish(path string) error {
	file := w.files[path]
	if w.Durable {
		if err := file.Sync(); err != nil {
			return err
		}
	}
	if err := file.Close(); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	delete(w.files, path)
	return nil
}

// LastWritten returns when a Writer that has not been closed last wrote a process's events or payloads, or zero.
func LastWritten(dir, name string) (last time.Time) {
	for _, folder := range []string{eventsFolder, payloadsFolder} {
		if info, err := os.Stat(tablePath(dir, folder, name) + ".partial"); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

// Abandon removes the files that Close has not published. It does nothing after a successful Close.
func (w *Writer) Abandon() {
	for _, file := range w.files {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
	clear(w.files)
}
