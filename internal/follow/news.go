package follow

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/verbatim-hpc/verbatim/schema"
)

// news is what a member tells all others in a cycle, or the sum of that. Unless a process begins or ends, it is a few words.
type news struct {
	// Processes has the manifests that are new or have grown.
	Processes []manifest `json:",omitempty"`
	// Jobs has an entry for each of the follower's.
	Jobs    []jobNews `json:",omitempty"`
	Failure string    `json:",omitempty"`

	// IsBehind is set if a journal has much that has not been read, and IsUrgent if one may soon discard some.
	IsBehind, IsUrgent bool `json:",omitempty"`
	// IsWaiting is set if a journal is being read.
	IsWaiting bool `json:",omitempty"`
	// IsBeat is set about once a second, and sooner if many bytes have been read. All waiting is counted in beats.
	IsBeat        bool `json:",omitempty"`
	IsInterrupted bool `json:",omitempty"`
	// The first member sets these. IsOver says that no further job is to be expected.
	IsOver, LaunchIsOver bool `json:",omitempty"`
}

type manifest struct {
	*schema.Process
	Home int
}

type jobNews struct {
	// Reach is the time up to which the job's journals have been read. It counts from the last exchange of news, since the
	// members' clocks need not agree. Up to ReachBeforeUpdate, the manifests were as in the last cycle.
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

// A beat comes after so long, or once a member has read so many bytes of payloads, since it keeps those for some beats.
const beatTime, beatBytes = time.Second, 32 << 20

// exchangeNews reads on in the journals, and returns the news of all members.
func (f *follower) exchangeNews(isInterrupted bool) (news, error) {
	own := news{IsInterrupted: isInterrupted}
	if err := f.feeds.scan(&own, f.index, slices.ContainsFunc(f.jobs, func(j *job) bool { return j.isOverdue })); err != nil {
		own.Failure = err.Error()
	}
	own.IsBeat = f.feeds.bytesSinceBeat > beatBytes
	for _, j := range f.jobs {
		own.Jobs = append(own.Jobs, f.newsOf(j))
	}
	if f.index == 0 {
		own.IsBeat = own.IsBeat || time.Since(f.beatAt) >= beatTime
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
		j.until, j.untilNews = f.unixTime(j.Reach), f.unixTime(j.ReachBeforeNews)
	}
	f.newsAt = time.Now().UnixNano()
	f.feeds.launchIsOver = all.LaunchIsOver
	return all, nil
}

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

// allGather gives a value to all members, and returns those of all.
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

// gatherFailures returns the first of the members' errors as own, or an error if they cannot be reached.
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
