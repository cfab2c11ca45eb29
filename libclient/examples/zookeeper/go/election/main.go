// Election waits to lead, and leads until it is stopped. Its argument is the connect string, as in 127.0.0.1:2181.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/samuel/go-zookeeper/zk"
)

func main() {
	stopIfDisconnected := zk.WithEventCallback(func(event zk.Event) {
		if event.State == zk.StateDisconnected {
			log.Fatal("disconnected, so another may soon lead")
		}
	})
	conn, _, err := zk.Connect(strings.Split(os.Args[1], ","), 10*time.Second, stopIfDisconnected)
	if err != nil {
		log.Fatal(err)
	}

	// The leader is whoever holds this lock, and it never lets go.
	if err := zk.NewLock(conn, "/examples/go/leader", zk.WorldACL(zk.PermAll)).Lock(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("leading")
	select {}
}
