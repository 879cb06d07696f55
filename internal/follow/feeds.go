package follow

import (
	"errors"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/capture"
)

// owns reports whether this member is the one to read a journal. A hash of the name picks one of the members on the
// journal's host, or one of all members if that host has none.
func (f *follower) owns(name string) bool {
	var readers []int
	for member, host := range f.hosts {
		if host == capture.HostOf(name) {
			readers = append(readers, member)
		}
	}
	choice := int(crc32.ChecksumIEEE([]byte(name)) >> 1)
	if len(readers) == 0 {
		return choice%len(f.hosts) == f.index
	}
	return readers[choice%len(readers)] == f.index
}

// feeds is the journals that one member reads.
type feeds struct {
	folder *capture.Follower
	owns   func(name string) bool
	open   map[string]*capture.Feed
	// listed has every journal that has been seen. unopened has those that this member owns and that are still empty.
	listed   map[string]bool
	unopened []string

	launchIsOver   bool
	bytesSinceTick int
}

func newFeeds(folder *capture.Follower, owns func(string) bool) feeds {
	return feeds{folder: folder, owns: owns, open: map[string]*capture.Feed{}, listed: map[string]bool{}}
}

// discover opens the new journals that this member owns.
func (s *feeds) discover() error {
	names, err := s.folder.Journals()
	for _, name := range names {
		if !s.listed[name] {
			s.listed[name] = true
			if s.owns(name) {
				s.unopened = append(s.unopened, name)
			}
		}
	}
	s.unopened = slices.DeleteFunc(s.unopened, func(name string) bool {
		feed, openErr := s.folder.Feed(name)
		switch {
		case openErr != nil:
			// The final report names a journal that could not be read.
			return !errors.Is(openErr, capture.ErrNotYet)
		case s.folder.WasThere(name) && feed.IsOver(false):
			feed.Close() // an earlier job left it
		default:
			s.open[name] = feed
		}
		return true
	})
	return err
}

// A cycle reads about eventsPerCycle events and bytesPerCycle bytes of payloads, divided among the journals. Each
// journal's share is at least leastEvents and leastBytes.
const eventsPerCycle, leastEvents, bytesPerCycle, leastBytes = 1 << 14, 1 << 9, 8 << 20, 256 << 10

// scan reads what is new in all journals, and records the outcome in the member's news.
func (s *feeds) scan(own *news, member int, allManifests bool) error {
	err := s.discover()
	events, bytes := max(eventsPerCycle/max(len(s.open), 1), leastEvents), max(bytesPerCycle/max(len(s.open), 1), leastBytes)
	for _, name := range slices.Sorted(maps.Keys(s.open)) {
		feed := s.open[name]
		progress := feed.Scan(events, bytes, s.launchIsOver)
		s.bytesSinceTick += progress.Bytes
		own.IsBehind, own.IsUrgent = own.IsBehind || progress.IsBehind, own.IsUrgent || progress.BeganChapter
		if process := feed.ManifestUpdate(allManifests); process != nil {
			own.Processes = append(own.Processes, manifest{process, member})
		}
	}
	own.IsWaiting = len(s.open) > 0
	return err
}

// release closes some journals, and converts those whose processes have ended to Parquet.
func (s *feeds) release(feeds []*capture.Feed) error {
	var ended []string
	for _, feed := range feeds {
		if feed.Ended || feed.IsOver(s.launchIsOver) {
			ended = append(ended, feed.Name)
		}
		feed.Close()
		delete(s.open, feed.Name)
	}
	return s.folder.Collect(ended)
}

// close releases all journals. It also removes the converted journals that were left for a follower and never read.
func (s *feeds) close() error {
	err := s.release(slices.Collect(maps.Values(s.open)))
	names, _ := s.folder.Journals()
	names = slices.AppendSeq(names, maps.Keys(s.listed))
	slices.Sort(names)
	return errors.Join(err, s.folder.Collect(slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return !s.owns(name) || !s.folder.IsConverted(name) || !s.folder.CanRead(name)
	})))
}

// unreadBy returns the journals that have appeared since following began, and are in none of the jobs.
func (s *feeds) unreadBy(jobs []*job) []string {
	unread := maps.Clone(s.listed)
	for _, j := range jobs {
		for _, process := range j.processes {
			delete(unread, process.Name)
		}
	}
	maps.DeleteFunc(unread, func(name string, _ bool) bool { return s.folder.WasThere(name) })
	return slices.Sorted(maps.Keys(unread))
}
