// gopher MODE spins until it is killed, in one of the places where Go's stacks are hard to unwind.
// gopher frames prints what the runtime itself knows of each address of one stack.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

type node struct {
	left, right *node
	payload     []byte
}

var (
	kept  [8]*node
	sink  int
	modes = map[string]func(){
		"plain":    spinPlainly,
		"allocate": allocateTrees,
		"system":   spinOnSystemStack,
		"grow":     growStacks,
		"vdso":     readTheClock,
		"signal":   handleSignals,
		"frames":   callInlined,
	}
)

func mix(value int) int {
	for i := 0; i < 1000; i++ {
		value = value*31 + i
	}
	return value
}

//go:noinline
func spinPlainly() {
	for {
		sink = mix(sink)
	}
}

//go:noinline
func buildTree(depth int) *node {
	if depth == 0 {
		return &node{payload: make([]byte, 64)}
	}
	return &node{left: buildTree(depth - 1), right: buildTree(depth - 1)}
}

//go:noinline
func allocateTrees() {
	for i := 0; ; i++ {
		kept[i%len(kept)] = buildTree(12)
	}
}

// The runtime formats a traceback on the system stack.
//
//go:noinline
func spinOnSystemStack() {
	buffer := make([]byte, 4096)
	for {
		sink += runtime.Stack(buffer, false)
	}
}

//go:noinline
func descend(depth int) int {
	var local [64]int
	if depth > 0 {
		local[depth%len(local)] = descend(depth - 1)
	}
	return local[sink%len(local)]
}

// Each new goroutine outgrows its stack several times, and morestack copies it.
//
//go:noinline
func growStacks() {
	done := make(chan int)
	for {
		go func() { done <- descend(200) }()
		<-done
	}
}

//go:noinline
func readTheClock() {
	for start := time.Now(); ; {
		sink += int(time.Since(start))
	}
}

//go:noinline
func handleSignals() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR1)
	runtime.LockOSThread()
	for {
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGUSR1)
	}
}

// Prints a line for each frame: its address, function, file and line.
//
//go:noinline
func printFrames() {
	addresses := make([]uintptr, 16)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Println(frame.PC, frame.Function, frame.File, frame.Line)
	}
}

func inlined() {
	printFrames()
}

//go:noinline
func callInlined() {
	inlined()
}

func main() {
	if len(os.Args) != 2 || modes[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: gopher MODE")
		os.Exit(2)
	}
	modes[os.Args[1]]()
}
