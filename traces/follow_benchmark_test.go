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

// onOwnHost gives each of a launcher's processes a host name of its own, so that the follower of the same rank reads it.
var onOwnHost = []string{"unshare", "--map-root-user", "--uts", "sh", "-c", `hostname node$OMPI_COMM_WORLD_RANK && exec "$@"`, "-"}

// Each of the team has one rank, so every operation passes between the two. That is the dearest case.
func BenchmarkFollowing(b *testing.B) {
	const target = 1.5
	for scenario, rounds := range map[string]int{"pipeline": 900_000, "two_windows": 60_000} {
		b.Run(scenario, func(b *testing.B) {
			job, measured := longJob(rounds, scenario), samples{}
			follow := func(isTeam bool) float64 {
				trace := stack.NewTrace(b)
				follower, ranks := stack.Verbatim("check", "--follow", "--linger=0", string(trace)), job.Launch(b)
				if isTeam {
					follower, ranks = stack.Job{Stack: stack.OpenMPI4, Command: follower.Args}.Launch(b, onOwnHost...), job.Launch(b, onOwnHost...)
				}
				followers := timedByCPU(follower).Start(b)
				timedByCPU(recorded(trace, ranks)).Run(b).RequireRight(b)
				return secondsOfCPU(b, followers.Wait(b))
			}
			whole := stack.NewTrace(b)
			timedByCPU(job.Recorder(b, whole)).Run(b).RequireRight(b)
			for b.Loop() {
				measured.add("alone", follow(false))
				measured.add("later", secondsOfCPU(b, timedByCPU(stack.Verbatim("check", string(whole))).Run(b)))
				measured.add("team", follow(true))
			}
			later := measured.median("later")
			atMost(fmt.Sprintf("one follower of %s: CPU / that of a later check", scenario), measured.median("alone")/later, target)
			atMost("a team of two, with its launcher: the same", measured.median("team")/later, target)
			aside("seconds of CPU of the later check", later)
		})
	}
}
