package analyze

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/job"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Team is the processes that share a check. Each must be able to read the whole trace.
type Team interface {
	// Place returns this process's index, and how many there are.
	Place() (index, count int)
	// Exchange gives each process its message, and returns what each has for this one. The caller
	// leaves its messages as they are until its next call has returned, and reads the others before that call.
	Exchange(messages [][]byte) ([][]byte, error)
}

// contribution is what a member of a team hands to the first.
type contribution struct {
	Results []result
	Failure string
}

func (c Checker) checkInTeam(trace *schema.Trace) (*Report, error) {
	index, count := c.Team.Place()
	jobs := Jobs(trace.Processes)
	if err := agreeOn(c.Team, jobs); err != nil && index > 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	results, err := c.checkShares(trace, jobs)
	own := contribution{Results: results}
	if err != nil && !errors.Is(err, job.ErrElsewhere) {
		own.Failure = err.Error()
	}
	messages := make([][]byte, count)
	if messages[0], err = json.Marshal(own); err != nil {
		return nil, err
	}
	if messages, err = c.Team.Exchange(messages); err != nil || index > 0 {
		return nil, err
	}
	results = nil
	for _, message := range messages {
		var its contribution
		if err := json.Unmarshal(message, &its); err != nil {
			return nil, err
		} else if its.Failure != "" {
			return nil, errors.New(its.Failure)
		}
		results = append(results, its.Results...)
	}
	return merge(jobs, results), nil
}

// agreeOn requires that all members have opened the same trace, since they could else wait for ever.
func agreeOn(team Team, jobs [][]*schema.Process) error {
	var outline []byte
	for _, processes := range jobs {
		outline = fmt.Appendln(outline, len(processes), processes[0].Start, eventsIn(processes), job.Divisible(processes))
	}
	_, count := team.Place()
	outlines, err := team.Exchange(slices.Repeat([][]byte{outline}, count))
	if err == nil && slices.ContainsFunc(outlines, func(other []byte) bool { return !bytes.Equal(other, outline) }) {
		return errors.New("the processes of this check do not see the same trace; it must be complete, and on a shared file system")
	}
	return err
}

// checkShares takes this member's share of each job that can be split, and then its turn at the others.
func (c Checker) checkShares(trace *schema.Trace, jobs [][]*schema.Process) (results []result, failure error) {
	progress := c.progress(trace)
	var whole []int
	for number, processes := range jobs {
		if !job.Divisible(processes) {
			whole = append(whole, number)
			continue
		}
		var read int64
		var shared error // all members stop at this, and only at this
		share, err := checkJob(trace, number, processes, nil, func(ledger *model.Ledger) (endings []job.Ending, _ error) {
			endings, shared = job.CheckShare(trace, processes, ledger, c.Team, func(events int64) {
				read += events
				progress(events)
			})
			return endings, shared
		})
		switch {
		case errors.Is(shared, job.ErrEntangled):
			progress(-read)
			whole = append(whole, number)
		case shared != nil:
			return nil, cmp.Or(failure, shared)
		default:
			results, failure = append(results, share), cmp.Or(failure, err)
		}
	}
	index, count := c.Team.Place()
	for turn := index; turn < len(whole) && failure == nil; turn += count {
		var all result
		all, failure = checkJob(trace, whole[turn], jobs[whole[turn]], nil, func(ledger *model.Ledger) ([]job.Ending, error) {
			return job.Check(trace, jobs[whole[turn]], ledger, progress)
		})
		results = append(results, all)
	}
	return results, failure
}
