package capture

// #include "journal.h"
import "C"

import (
	"errors"
	"io"
	"math"
	"os"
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
	// IsLost is set if the part that was to be read next has been discarded, and Ended once all has been read.
	IsLost, Ended bool

	follower  *Follower
	input     *journal
	converter *converter
	queuedSites     int // that the queue has
	// released is the last Seq that an earlier queue has given out.
	released int64
	// skipTo and slicer are set if the check does not begin at the journal's start. See resume.go.
	skipTo int64
	slicer *splice.Slicer

	// manifest is the process as of the furthest position that has been read, which a second reading leaves as it is.
	manifest schema.Process
	furthest int64
	calls    map[*schema.Operation]bool
	threads  int64
	manifestChanged  bool
	// manifestChangedAt is the time of the first change to the manifest in the last scan, by the process's clock.
	manifestChangedAt int64

	// reach is the time up to which the queue has all events, by the process's clock.
	reach  int64
	grewAt time.Time
	// tickPositions has the positions at the last few calls of Beat.
	tickPositions []int64
}

// ErrNotYet is the error for a journal that cannot be read yet.
var ErrNotYet = errNothingJournaled

// Feed opens a journal.
func (f *Follower) Feed(name string) (*Feed, error) {
	feed := &Feed{Name: name, follower: f, calls: map[*schema.Operation]bool{}, grewAt: time.Now()}
	_, err := feed.Rewind()
	if errors.Is(err, errDiscarded) {
		err = ErrNotYet
	}
	return feed, err
}

// Close lets go of the journal.
func (f *Feed) Close() {
	if f.input != nil {
		f.input.close()
	}
}

// open starts a reading at the first chapter that is left.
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

// Rewind starts again with a new queue, from as far back as the journal goes, and reports whether that is its start.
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
	// The queue numbers payloads as the journal does.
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

func (f *Feed) noteCall(event *schema.Event) {
	if !f.calls[event.Operation] || event.Thread >= f.threads {
		f.calls[event.Operation], f.threads = true, max(f.threads, event.Thread+1)
		f.noteManifestChange(event.Start)
	}
}

func (f *Feed) noteManifestChange(time int64) { f.manifestChanged, f.manifestChangedAt = true, min(f.manifestChangedAt, time) }

// Progress is what a scan has come to.
type Progress struct {
	Bytes int // of payloads
	// IsBehind is set if it has read much and there is more, and BeganChapter if it has come to a new chapter.
	IsBehind, BeganChapter bool
}

// Scan reads on until the queue has so many events or bytes waiting. If the launch is over, a process that cannot be
// seen from here is taken for dead once its journal stands still.
func (f *Feed) Scan(events, bytes int, launchIsOver bool) (progress Progress) {
	f.manifestChangedAt = math.MaxInt64
	if f.IsLost && len(f.calls) == 0 {
		f.skipGap()
	}
	if f.Ended || f.IsLost {
		return progress
	}
	// These come first, so that the reading has all that happened before them.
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

// skipGap is for a journal that was discarded before any call had been read. It belongs to no job yet, so no new check of
// one would rewind it.
func (f *Feed) skipGap() {
	_, err := f.Rewind()
	if err != nil && !errors.Is(err, errDiscarded) {
		f.endUnreadable(err)
	}
}

func (f *Feed) read(events, bytes int) error {
	for {
		if hasEvents, hasBytes := f.Queue.Waiting(); hasEvents >= events || hasBytes >= bytes {
			f.Queue.Flush()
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

// A call can be read no later than this after the recorder has taken its time: in its ring, and on another machine.
const ringDelay, fileDelay = 500 * time.Millisecond, (C.JOURNAL_TAIL_SECONDS + 2) * time.Second

// handleEOF is for when all that the process has written has been read.
func (f *Feed) handleEOF(now int64, isOver bool) {
	c, ring := f.converter, &f.input.ring
	// A journal's file may end amid the records of a call.
	endsWithWholeCall := f.input.recordPosition() == ring.start+int64(len(ring.bytes))
	if endsWithWholeCall || isOver {
		if err := c.flushEntered(); err != nil {
			f.endUnreadable(err)
			return
		}
	}
	switch {
	case isOver && c.process.Ending == "" && !exists(f.input.head.Name()):
		f.IsLost = true // a collector took the follower for dead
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
	// Another machine's locks may not show here. A process that has finalized may start some libraries again.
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

// ManifestUpdate returns the manifest as it is so far, if it has changed or that is asked for; or nil. Its Calls tell only whether
// a call has been made.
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
	for operation := range f.calls {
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

// A position is given up so many calls of Beat after it was read. A fault is found sooner, and its slice then has it.
const ticksKept = 8

// Tick is called about once a second while the queue is being checked, and lets the recorder discard what is old.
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
