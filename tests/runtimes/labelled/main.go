// A server whose goroutines have pprof labels: a few that recur, and one for each request.
package main

import (
	"context"
	"fmt"
	"runtime/pprof"
	"strconv"
	"strings"
)

var sink int

//go:noinline
func spin() {
	for i := 0; i < 500_000; i++ {
		sink = sink*31 + i
	}
}

//go:noinline
func cart(context.Context) { spin() }

//go:noinline
func search(context.Context) { spin() }

//go:noinline
func unlabelled() { spin() }

func main() {
	fmt.Println("ready")
	background := context.Background()
	long := strings.Repeat("é", 100)
	for request := 0; ; request++ {
		id := strconv.Itoa(request)
		pprof.Do(background, pprof.Labels("route", "/cart", "request", id), cart)
		pprof.Do(background, pprof.Labels("route", "/a b+c", "comm", long), search)
		unlabelled()
	}
}
