package follow

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/verbatim-hpc/verbatim/schema"
)

// news is what a member sends to all others in a cycle, or the combination of what all have sent. It is small unless a
// process begins or ends.
type news struct {
	// Processes has the manifests that are new or have grown.
	Processes []manifest `json:",omitempty"`
	// Jobs has an entry for each of follower.jobs.
	Jobs    []jobNews `json:",omitempty"`
	Failure string    `json:",omitempty"`

	// IsBehind is set if a journal has much that has not been read, and IsUrgent if one may soon discard unread events.
	IsBehind, IsUrgent bool `json:",omitempty"`
	// IsWaiting is set if any journal is open.
	IsWaiting bool `json:",omitempty"`
	// IsBeat is set if this cycle begins a new tick.
	IsBeat        bool `json:",omitempty"`
	IsInterrupted bool `json:",omitempty"`
	// The first member sets these. IsOver says that no further job is to be expected.
	IsOver, LaunchIsOver bool `json:",omitempty"`
}

// manifest is a process's manifest, with the member that reads its journal.
type manifest struct {
	*schema.Process
	Home int
}

// jobNews is the news of one job.
type jobNews struct {
	// Reach is the time up to which the job's journals have been read. It counts from the last exchange of news, since
	// the members' clocks need not agree. ReachBeforeNews is the same, but stops before this cycle's first change to a
	// manifest.
	Reach, ReachBeforeNews int64
	// IsLost is set if some of a journal was discarded unread, and HasFound if there may be a new kind of finding.
	IsLost, HasFound bool `json:",omitempty"`
}

func (n *news) add(other news) {
	n.Processes = append(n.Processes, other.Processes...)
	for i, its := range other.Jobs {
		sum := &n.Jobs[i]
		sum.Reach, sum.ReachBeforeNews = min(sum.Reach, its.Reach), min(sum.ReachBeforeNews, its.ReachBeforeNews)
		sum.IsLost, sum.HasFound = sum.IsLost || its.IsLost, sum.HasFound || its.HasFound
	}
	n.IsBehind = n.IsBehind || other.IsBehind
	n.IsUrgent = n.IsUrgent || other.IsUrgent
	n.IsWaiting = n.IsWaiting || other.IsWaiting
	n.IsBeat, n.IsInterrupted = n.IsBeat || other.IsBeat, n.IsInterrupted || other.IsInterrupted
}

// A tick comes after tickInterval. It comes sooner once a member has read tickBytes of payloads, since payloads are
// kept in memory for some ticks.
const tickInterval, tickBytes = time.Second, 32 << 20

// exchangeNews reads what is new in the journals, and returns the combined news of all members.
func (f *follower) exchangeNews(isInterrupted bool) (news, error) {
	own := news{IsInterrupted: isInterrupted}
	if err := f.feeds.scan(&own, f.index, slices.ContainsFunc(f.jobs, func(j *job) bool { return j.isEndRequested })); err != nil {
		own.Failure = err.Error()
	}
	own.IsBeat = f.feeds.bytesSinceTick > tickBytes
	for _, j := range f.jobs {
		own.Jobs = append(own.Jobs, f.newsOf(j))
	}
	if f.index == 0 {
		own.IsBeat = own.IsBeat || time.Since(f.tickAt) >= tickInterval
		own.IsOver, own.LaunchIsOver = f.watch.poll(f)
	}
	everyones, err := allGather(f, own)
	if err != nil {
		return news{}, err
	}
	all := everyones[0]
	for i, other := range everyones {
		if other.Failure != "" {
			return news{}, errors.New(other.Failure)
		} else if i > 0 {
			all.add(other)
		}
	}
	for i, j := range f.jobs {
		all.Jobs[i].HasFound = all.Jobs[i].HasFound || j.HasFound
		j.jobNews = all.Jobs[i]
		j.until, j.untilBeforeUpdate = f.unixTime(j.Reach), f.unixTime(j.ReachBeforeNews)
	}
	f.newsAt = time.Now().UnixNano()
	f.feeds.launchIsOver = all.LaunchIsOver
	return all, nil
}

// unixTime converts a jobNews.Reach to this member's Unix time, without overflow.
func (f *follower) unixTime(reach int64) int64 { return min(reach, math.MaxInt64-f.newsAt) + f.newsAt }

func (f *follower) newsOf(j *job) jobNews {
	own := jobNews{Reach: math.MaxInt64, ReachBeforeNews: math.MaxInt64}
	for _, feed := range f.feedsOf(j) {
		own.Reach, own.IsLost = min(own.Reach, feed.Reach()-f.newsAt), own.IsLost || feed.IsLost
		own.ReachBeforeNews = min(own.ReachBeforeNews, feed.ReachBeforeUpdate()-f.newsAt)
	}
	if j.check != nil && j.check.Kinds() != j.kinds {
		own.HasFound, j.kinds = true, j.check.Kinds()
	}
	return own
}

// allGather sends a value to all members, and returns the values of all.
func allGather[T any](f *follower, own T) ([]T, error) {
	message, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	messages := [][]byte{message}
	if f.Team != nil {
		_, count := f.Team.Place()
		messages, err = f.Team.Exchange(slices.Repeat(messages, count))
	}
	values := make([]T, len(messages))
	for i := 0; i < len(messages) && err == nil; i++ {
		err = json.Unmarshal(messages[i], &values[i])
	}
	return values, err
}

// gatherFailures returns the first of the members' errors, if any has one. err is set if the exchange itself failed.
func (f *follower) gatherFailures(own error) (first, err error) {
	text := ""
	if own != nil {
		text = own.Error()
	}
	texts, err := allGather(f, text)
	if at := slices.IndexFunc(texts, func(text string) bool { return text != "" }); at >= 0 {
		first = errors.New(texts[at])
	}
	return first, err
}
