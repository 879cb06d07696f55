package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/verbatim-hpc/verbatim/internal/redact"
	"github.com/verbatim-hpc/verbatim/replay/internal/subset"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ErrNoReproducer is the error for a trace that is sound, but from which no C file that shows the fault can be made.
var ErrNoReproducer = errors.New("there is no reproducer")

// DefaultTimeLimit is how long shrinking runs subsets, unless it is told otherwise.
const DefaultTimeLimit = 2 * time.Minute

// Shrinking is how to shrink.
type Shrinking struct {
	Options
	// Run checks each subset by running it. It takes a launcher, unless the job needs none.
	Run bool
	// Compiler builds the file to test it. By default it is the wrapper beside the launcher, if there is one.
	Compiler string
	// File is the name that the file will have.
	File string
	// Paths keeps paths, host names and the program's arguments in what is written.
	Paths bool
	// TimeLimit is how long to run subsets for, once the trace has been read; DefaultTimeLimit if it is 0.
	TimeLimit time.Duration
	// Save, if it is set, gets each file that is better than the last, so that little is lost if shrinking is stopped.
	Save func(*Reproducer) error
}

// Shrink cuts the trace down to what its finding depends on:
//
//  1. It reads the calls around the finding, and takes the least of them that lets a program check the result.
//  2. It replays that, and puts history back until the same finding returns.
//  3. It takes away ranks, calls, settings, the job's data and bytes of size. Each step must keep the finding in a replay,
//     and must give a C file that fails when it is built and run.
//  4. It runs the last file several times more, and goes back to an earlier one if that fails less often than the first.
//
// Without Run it stops after the first step. If it ran a file and none showed the fault, the error is ErrNoReproducer,
// and Save has got one that repeats the operation for as long as its user likes.
func Shrink(ctx context.Context, trace *schema.Trace, how Shrinking) (*Reproducer, error) {
	s, err := newSubject(trace, how.Options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	k := newShrinker(ctx, s, how)
	if err := k.guess(); err != nil {
		return nil, err
	}
	if err := k.save(k.best); err != nil {
		return nil, err
	}
	if how.Run {
		if err := k.search(); err != nil {
			return nil, err
		}
	}
	return k.reproducer(k.best)
}

// shrinker looks for the smallest subset that still has the fault.
type shrinker struct {
	*subject
	ctx      context.Context
	how      Shrinking
	redactor *redact.Redactor
	settings settings

	program        *subset.Program
	failingOp      int   // the operation that the finding is about
	namedOps       []int // it, and the others that the finding names
	checksPromptly bool  // the result can be checked where the job saw it

	best *candidate
	// accepted has each candidate that was once the best of those that were run.
	accepted []*candidate
	verdicts map[string]bool
	trials
	err error // that ends the search
}

func newShrinker(ctx context.Context, s *subject, how Shrinking) *shrinker {
	how.TimeLimit = cmp.Or(how.TimeLimit, DefaultTimeLimit)
	return &shrinker{subject: s, ctx: ctx, how: how, redactor: redact.New(s.job.Processes, how.Paths), verdicts: map[string]bool{},
		trials: trials{replays: max(s.Repeat, 1), executions: 1, confirmations: 1}}
}

// requireShrinkable refuses a finding that no C file could show.
func (k *shrinker) requireShrinkable() error {
	switch {
	case k.how.TimeLimit < 0:
		return errors.New("the time limit must be positive")
	case k.finding == nil:
		return fmt.Errorf("%w: the trace has no finding; if check needed --files, so does this", ErrNoReproducer)
	case k.finding.Cause == causeProgram:
		return fmt.Errorf("%w: the %s at %s is the program's own error, not a library's", ErrNoReproducer, k.finding.Rule, k.finding.Site)
	case k.finding.Layer == string(schema.LayerDevice):
		return fmt.Errorf("%w: atomics in kernels can be replayed, but not shrunk", ErrNoReproducer)
	}
	return nil
}

// save hands a candidate's file to the caller, if it has one.
func (k *shrinker) save(c *candidate) error {
	if k.how.Save == nil {
		return nil
	}
	made, err := k.reproducer(c)
	if errors.Is(err, ErrNoReproducer) {
		return nil
	} else if err != nil {
		return err
	}
	return k.how.Save(made)
}
