// One thread waits for ever for a lock of Go's runtime. Another holds it, because it is printing
// to a standard error that nobody reads.
package main

import "runtime"

func fill() {
	for {
		println("This line is one of many that will fill the pipe.")
	}
}

func main() {
	runtime.GOMAXPROCS(4)
	go fill()
	fill()
}
