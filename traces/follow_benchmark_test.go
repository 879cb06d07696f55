package traces_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// timedByCPU makes a command print the CPU time of itself and its children, and gives it time.
func timedByCPU(command stack.Command) stack.Command {
	command.Args, command.Limit = append([]string{"time", "-f", "USER %U\nSYSTEM %S"}, command.Args...), 10*time.Minute
	return command
}

func secondsOfCPU(b *testing.B, result stack.Result) float64 {
	stderr := result.RequireStatus(b, 0).Stderr
	return numbersAfter(b, "USER", stderr)[0] + numbersAfter(b, "SYSTEM", stderr)[0]
}

// Ranks of one host go to its followers by a hash, so in about half of the team's runs one follower has both ranks. In
// the others every operation passes between the two, which costs more.
func BenchmarkFollowing(b *testing.B) {
	const target = 1.5
	for scenario, rounds := range map[string]int{"pipeline": 300_000, "two_windows": 20_000} {
		b.Run(scenario, func(b *testing.B) {
			job, measured := longJob(rounds, scenario), samples{}
			follow := func(launch func(stack.Command) stack.Command) float64 {
				trace := stack.NewTrace(b)
				followers := timedByCPU(launch(stack.Verbatim("check", "--follow", "--linger=0", string(trace)))).Start(b)
				timedByCPU(job.Recorder(b, trace)).Run(b).RequireRight(b)
				return secondsOfCPU(b, followers.Wait(b))
			}
			whole := stack.NewTrace(b)
			timedByCPU(job.Recorder(b, whole)).Run(b).RequireRight(b)
			for b.Loop() {
				measured.add("alone", follow(func(one stack.Command) stack.Command { return one }))
				measured.add("later", secondsOfCPU(b, timedByCPU(stack.Verbatim("check", string(whole))).Run(b)))
				measured.add("team", follow(func(one stack.Command) stack.Command {
					return stack.Job{Stack: stack.OpenMPI4, Command: one.Args}.Launch(b)
				}))
			}
			later := measured.median("later")
			atMost(fmt.Sprintf("one follower of %s: CPU / that of a later check", scenario), measured.median("alone")/later, target)
			atMost("a team of two, with its launcher: the same", measured.median("team")/later, target)
			aside("seconds of CPU of the later check", later)
		})
	}
}
