# A pool of threads that share a table of rooms: rooms.rb PORT.
# A request is "room MS" or "block MS", and its reply the times at which it began and ended.

require "socket"

ROOMS = Mutex.new

def find_room = ROOMS.synchronize { 1 }

def ask_the_hotel(milliseconds) = sleep(milliseconds / 1000.0)

def block_rooms(client, milliseconds)
  ROOMS.synchronize do
    client.puts "started #{Thread.current.native_thread_id}"
    ask_the_hotel(milliseconds)
  end
end

def next_request(clients)
  client = clients.pop
  [client, *client.gets&.split]
end

def serve(clients)
  loop do
    client, command, milliseconds = next_request(clients)
    start = Time.now.to_f
    command == "block" ? block_rooms(client, milliseconds.to_i) : find_room
    client.puts "#{start} #{Time.now.to_f}" if command
    client.close
  end
end

def next_client(listener) = listener.accept

clients = Queue.new
4.times { Thread.new { serve(clients) } }
listener = TCPServer.new("127.0.0.1", ARGV[0])
loop { clients << next_client(listener) }
