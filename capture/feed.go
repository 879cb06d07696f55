package capture

// #include "journal.h"
import "C"

import (
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/verbatim-hpc/verbatim/capture/internal/splice"
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Feed reads one process's journal into a queue while the process writes it.
type Feed struct {
	Name  string
	Queue *live.Queue
	// IsLost is set if the next part of the journal was discarded before it could be read. Ended is set once the whole
	// journal has been read.
	IsLost, Ended bool

	follower    *Follower
	input       *journal
	converter   *converter
	queuedSites int // how many of the converter's sites the queue has
	// released is the last Seq that the checker took from a queue before a Rewind.
	released int64
	// skipTo and slicer are set if the check does not begin at the journal's start. Events up to the Seq skipTo are
	// dropped, and later ones pass through slicer. See resume.go.
	skipTo int64
	slicer *splice.Slicer

	// manifest describes the process as of furthest, the furthest journal position that has been read. So a Rewind does
	// not set it back.
	manifest        schema.Process
	furthest        int64
	calls           []*schema.Operation // the operations that the process has called
	threads         int64
	manifestChanged bool // since the last ManifestUpdate
	// manifestChangedAt is the time of the first change to the manifest in the last scan, by the process's clock.
	manifestChangedAt int64

	// reach is the time up to which the queue has all events, by the process's clock.
	reach  int64
	grewAt time.Time
	// tickPositions has the start of the chapter that was being read at each of the last few calls of Tick.
	tickPositions []int64
}

// ErrNotYet is the error for a journal that cannot be read yet.
var ErrNotYet = errNothingJournaled

// Feed opens a journal.
func (f *Follower) Feed(name string) (*Feed, error) {
	feed := &Feed{Name: name, follower: f, grewAt: time.Now()}
	_, err := feed.Rewind()
	if errors.Is(err, errDiscarded) {
		err = ErrNotYet
	}
	return feed, err
}

// Close closes the journal's files.
func (f *Feed) Close() {
	if f.input != nil {
		f.input.close()
	}
}

// open opens a new reader at the journal's oldest remaining chapter, and returns it with the summary of the discarded
// ones.
func (f *Feed) open() (*journal, *summary, error) {
	files, err := openJournalFiles(f.follower.Dir, f.Name)
	if err != nil {
		return nil, nil, err
	}
	input := &journal{journalFiles: files}
	past, err := input.resume()
	if err != nil {
		files.close()
	}
	return input, past, err
}

// Rewind starts again with a new queue at the oldest remaining chapter, and reports whether that is the journal's
// start.
func (f *Feed) Rewind() (hasStart bool, err error) {
	input, past, err := f.open()
	if err != nil {
		return false, err
	}
	f.Close()
	if f.Queue != nil {
		f.released = max(f.released, f.Queue.LastSeq())
	}
	f.input = input
	f.Queue = live.NewQueue(past.DataStart)
	f.queuedSites = 0
	f.slicer = nil
	f.skipTo = 0
	f.converter = past.converter(feedSink{f}, f.follower.resolver)
	// The queue uses the journal's own payload offsets.
	f.converter.dataStart = 0
	f.IsLost, f.Ended, f.reach, f.tickPositions = false, false, 0, nil
	return past.Position == 0, nil
}

// feedSink takes a feed's events from its converter.
type feedSink struct{ *Feed }

func (feedSink) SetJobSize(int64) {}

func (s feedSink) WritePayload(data []byte) (int64, error) { return s.Queue.WritePayload(data) }

func (s feedSink) Write(event *schema.Event) error {
	if event.Seq <= s.skipTo {
		return nil
	}
	s.skipTo = 0
	if s.slicer != nil {
		return s.slicer.Take(event)
	}
	return s.enqueue(event)
}

func (f *Feed) enqueue(event *schema.Event) error {
	f.noteCall(event)
	return f.Queue.Write(event)
}

// noteCall notes a change to the manifest if the event is the first of its operation, or raises the number of threads.
func (f *Feed) noteCall(event *schema.Event) {
	if !slices.Contains(f.calls, event.Operation) {
		f.calls = append(f.calls, event.Operation)
		f.noteManifestChange(event.Start)
	}
	if event.Thread >= f.threads {
		f.threads = event.Thread + 1
		f.noteManifestChange(event.Start)
	}
}

func (f *Feed) noteManifestChange(time int64) {
	f.manifestChanged, f.manifestChangedAt = true, min(f.manifestChangedAt, time)
}

// Progress is the result of a Scan.
type Progress struct {
	Bytes int // of payloads
	// IsBehind is set if the scan filled the queue from less than half full, so more is probably waiting. BeganChapter
	// is set if it reached a new chapter.
	IsBehind, BeganChapter bool
}

// Scan reads the journal until the queue holds the given number of events or bytes, or nothing is left to read. If the
// launch is over, a process on another machine is taken for dead once its journal stops growing.
func (f *Feed) Scan(events, bytes int, launchIsOver bool) (progress Progress) {
	f.manifestChangedAt = math.MaxInt64
	if f.IsLost && len(f.calls) == 0 {
		f.skipGap()
	}
	if f.Ended || f.IsLost {
		return progress
	}
	// Take the time and the process's state before reading, so that the read includes everything that happened before
	// them.
	now, isOver, from := monotonicTime(), f.IsOver(launchIsOver), f.input.recordPosition()
	hadEvents, hadBytes := f.Queue.Waiting()
	chapter, payloads := f.input.chapterStart, f.Queue.PayloadEnd()
	err := f.input.readRing()
	if err == nil {
		err = f.read(events, bytes)
	}
	if f.input.recordPosition() > from {
		f.grewAt = time.Now()
	}
	f.reach = max(f.reach, f.converter.process.End)
	switch {
	case err == nil:
		progress.IsBehind = 2*hadEvents < events && 2*hadBytes < bytes
	case errors.Is(err, errDiscarded):
		f.IsLost = true
	case errors.Is(err, io.EOF):
		f.handleEOF(now, isOver)
	default:
		f.endUnreadable(err)
	}
	f.updateSitesAndManifest()
	progress.Bytes, progress.BeganChapter = int(f.Queue.PayloadEnd()-payloads), f.input.chapterStart != chapter
	return progress
}

// skipGap rewinds a feed whose next chapter was discarded before it had read any call. Such a feed belongs to no job
// yet, so restarting a job's check would not rewind it.
func (f *Feed) skipGap() {
	_, err := f.Rewind()
	if err != nil && !errors.Is(err, errDiscarded) {
		f.endUnreadable(err)
	}
}

func (f *Feed) read(events, bytes int) error {
	for {
		if hasEvents, hasBytes := f.Queue.Waiting(); hasEvents >= events || hasBytes >= bytes {
			f.Queue.ReleasePayloads()
			return nil
		}
		first, body, err := f.input.next()
		if err == nil {
			err = f.converter.record(first, body)
		}
		if err != nil {
			return err
		}
		if byte(first) == C.RECORD_NOTE && f.input.recordPosition() > f.furthest {
			f.noteManifestChange(f.converter.process.End)
		}
	}
}

// updateSitesAndManifest brings the queue's sites and the manifest up to date.
func (f *Feed) updateSitesAndManifest() {
	for _, site := range f.converter.sites[f.queuedSites:] {
		f.Queue.Sites[site.ID] = site
	}
	f.queuedSites = len(f.converter.sites)
	if f.input.recordPosition() >= f.furthest {
		f.manifest, f.furthest = f.converter.process, f.input.recordPosition()
	}
}

func monotonicTime() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return now.Nano()
}

// These are the longest delays between a call's timestamp and the moment its record can be read: from the ring, and
// from the files on another machine.
const ringDelay, fileDelay = 500 * time.Millisecond, (C.JOURNAL_TAIL_SECONDS + 2) * time.Second

// handleEOF is called when everything that the process has written so far has been read. It ends the feed if the
// process is over. Otherwise it advances the reach, so that an idle process does not hold up the check of the others.
func (f *Feed) handleEOF(now int64, isOver bool) {
	c, ring := f.converter, &f.input.ring
	// The journal's file may end in the middle of a call's records, but the ring never does.
	endsWithWholeCall := f.input.recordPosition() == ring.start+int64(len(ring.bytes))
	if endsWithWholeCall || isOver {
		if err := c.flushEntered(); err != nil {
			f.endUnreadable(err)
			return
		}
	}
	switch {
	case isOver && c.process.Ending == "" && !exists(f.input.head.Name()):
		f.IsLost = true // a collector took the follower for dead, and removed the journal
	case isOver && c.process.Ending == "" && !ring.isWhole:
		f.end(endingMissing)
	case isOver:
		f.end(c.process.Ending)
	case f.input.hasRing:
		f.reach = max(f.reach, now-int64(ringDelay))
	case endsWithWholeCall:
		f.reach = max(f.reach, c.process.End+int64(time.Since(f.grewAt)-fileDelay))
	}
}

func (f *Feed) endUnreadable(cause error) { f.end("its journal cannot be read: " + cause.Error()) }

func (f *Feed) end(ending string) {
	f.converter.process.Ending = ending
	f.Ended = true
	f.manifestChanged = true
	f.furthest = 0
	f.Queue.Close()
}

// IsOver reports whether the process is known to write no more.
func (f *Feed) IsOver(launchIsOver bool) bool {
	const longestSilence = 10 * time.Second
	if f.input.running() {
		return false
	}
	host, _ := os.Hostname()
	if HostOf(f.Name) == host || f.input.ring.isWhole || f.follower.IsConverted(f.Name) {
		return true
	}
	// Another machine's locks may not be visible here. Finalizing is not the end, since a process may initialize some
	// libraries again.
	hasEnded := f.converter.process.Ending != "" && f.converter.process.Ending != schema.EndingFinalized
	return hasEnded || launchIsOver && time.Since(f.grewAt) > longestSilence
}

// Reach returns the Unix time up to which the queue has all of the process's events.
func (f *Feed) Reach() int64 {
	if f.Ended {
		return math.MaxInt64
	}
	return f.reach + f.manifest.ClockOffset
}

// ReachBeforeUpdate is Reach, but ends before the last scan's first change to the manifest.
func (f *Feed) ReachBeforeUpdate() int64 {
	if f.manifestChangedAt == math.MaxInt64 {
		return f.Reach()
	}
	return min(f.manifestChangedAt-1+f.manifest.ClockOffset, f.Reach())
}

// Release lets the events up to a Unix time be checked.
func (f *Feed) Release(until int64) { f.Queue.Release(until - f.manifest.ClockOffset) }

// ManifestUpdate returns the manifest so far if it has changed or always is set, and otherwise nil. It also returns nil
// while a running process has made no call. Calls has 1 for each operation that was called, not a count.
func (f *Feed) ManifestUpdate(always bool) *schema.Process {
	isWanted, isKnown := f.manifestChanged || always, len(f.calls) > 0 || f.Ended
	if !isWanted || !isKnown {
		return nil
	}
	process := f.manifest
	process.Name = f.Name
	process.Threads = f.threads
	process.Calls = map[string]int64{}
	process.Modules = nil
	f.manifestChanged = false
	for _, operation := range f.calls {
		process.Calls[operation.Name] = 1
	}
	if !f.Ended {
		process.Ending = schema.EndingRunning
	}
	if f.slicer != nil {
		process.FabricEndpoints, process.Omissions.Operations = nil, f.slicer.Omitted()
		if !f.slicer.KeepsContent() {
			process.UCP = nil
		}
	}
	return &process
}

// A chapter may be discarded this many ticks after it was read. A fault is found sooner than that, so its slice still
// has the faulty calls.
const ticksKept = 8

// Tick lets the recorder discard the chapters that were checked some time ago. Call it about once a second while the
// queue is being checked.
func (f *Feed) Tick() {
	f.tickPositions = append(f.tickPositions, f.input.chapterStart)
	if len(f.tickPositions) <= ticksKept {
		return
	}
	if f.tickPositions[1] != f.tickPositions[0] {
		f.input.noteChecked(f.tickPositions[1])
	}
	f.tickPositions = f.tickPositions[1:]
}
