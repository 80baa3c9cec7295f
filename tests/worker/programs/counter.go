// Is only looked at, never run.
package main

var sink int

func add(value int) {
	sink += value * value
}

//go:noinline
func count(limit int) {
	for i := 0; i < limit; i++ {
		add(i)
	}
}

func main() {
	count(10)
}
