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

// Shrinking has the options of Shrink.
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
	// Save, if set, is called with each improved file, so that little is lost if shrinking is interrupted.
	Save func(*Reproducer) error
}

// Shrink cuts the trace down to what its finding depends on:
//
//  1. It reads the calls around the finding, and guesses the smallest subset whose result a program can check.
//  2. It replays that subset, and adds history until the same finding returns.
//  3. It removes ranks, calls, settings and the job's data, and reduces sizes. Each step must keep the finding in a
//     replay, and must give a C file that fails when it is built and run.
//  4. It runs the last file several more times, and goes back to an earlier file if the last fails less often than the
//     first.
//
// Without Run, it stops after the first step. If no file that it ran showed the fault, the error is ErrNoReproducer,
// and Save has been given a file that repeats the operation for as long as the user wants.
func Shrink(ctx context.Context, trace *schema.Trace, how Shrinking) (*Reproducer, error) {
	s, err := newReplayer(trace, how.Options)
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
	*replayer
	ctx      context.Context
	how      Shrinking
	redactor *redact.Redactor
	settings settings

	program        *subset.Program
	failingOp      int   // the index in program of the operation that the finding is about
	namedOps       []int // the indexes of all operations that the finding names, failingOp first
	checksPromptly bool  // require the check to come no later than where the job saw the result

	best *candidate
	// accepted lists, in order, the candidates that had the fault and became the best.
	accepted []*candidate
	verdicts map[string]bool // whether each subset that was tried had the fault, by keyOf
	trials
	err error // an error that ends the search
}

func newShrinker(ctx context.Context, s *replayer, how Shrinking) *shrinker {
	how.TimeLimit = cmp.Or(how.TimeLimit, DefaultTimeLimit)
	return &shrinker{replayer: s, ctx: ctx, how: how, redactor: redact.New(s.job.Processes, how.Paths), verdicts: map[string]bool{},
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
	case isActiveMessage(k.finding.Call) && !k.isLibraryError():
		return fmt.Errorf("%w: UCP's active messages can be replayed, but a C file cannot check what their handler gets", ErrNoReproducer)
	}
	return nil
}

func isActiveMessage(call string) bool {
	operation := schema.Lookup(call)
	return operation != nil && operation.Layer == schema.LayerUCP && operation.Variant == schema.VariantActive
}

// save passes a candidate's C file to the Save callback, if there is one.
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
