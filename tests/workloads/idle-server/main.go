// An HTTP server that nobody calls, with the timers that such servers have.
package main

import (
	"log"
	"net/http"
	"time"
)

func main() {
	for _, period := range []time.Duration{130 * time.Millisecond, 700 * time.Millisecond} {
		go func(ticks <-chan time.Time) {
			for range ticks {
			}
		}(time.Tick(period))
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:0", nil))
}
