-- Every call of the store. ARGV has the keys' prefix, the call's name, and its argument as JSON.
--
-- A row is a hash of its body and its "head", which is the other columns as JSON. Numbers are text
-- of one width, which sorts rightly and which Lua does not round. An index is a sorted set whose
-- scores are all 0, and whose members are a time and then a key.

local prefix, calls = ARGV[1], {}
local WIDTH, NUMBER, STEP, NOTHING = 18, "%018.0f", 200, cjson.null
local INDEXES = {lane = "lane_at", grp = "grp_at", owner = "owner_at", line = "line_at", route = "due"}

local function head_of(key)
  local text = redis.call("HGET", prefix .. "row:" .. key, "head")
  return text and cjson.decode(text) or nil
end

-- From one index to another. Either member may be missing.
local function move(from, old, to, new)
  if from == to and old == new then return end
  if old then redis.call("ZREM", prefix .. from, old) end
  if new then redis.call("ZADD", prefix .. to, 0, new) end
end

local function place_of(key, head, column, at)
  if head[column] then return column .. ":" .. head[column], head[at] .. key end
end

local function store(key, before, values, body)
  local row, after = prefix .. "row:" .. key, values
  -- The row comes first, so that a full server refuses the script before it has changed anything.
  if values == NOTHING then
    after = {}
    redis.call("DEL", row)
  elseif body ~= NOTHING then
    redis.call("HSET", row, "head", cjson.encode(after), "body", body)
  else
    -- A write with no body changes only the columns that it names.
    for column, value in pairs(before) do
      if after[column] == nil then after[column] = value end
    end
    for column, value in pairs(after) do
      if value == NOTHING then after[column] = nil end
    end
    redis.call("HSET", row, "head", cjson.encode(after))
  end
  for column, at in pairs(INDEXES) do
    if before[column] or after[column] then
      local from, old = place_of(key, before, column, at)
      move(from, old, place_of(key, after, column, at))
    end
  end
  move("expiry", before.kept_until and before.kept_until .. key,
    "expiry", after.kept_until and after.kept_until .. key)
  move("keys", before.version and key, "keys", after.version and key)
  if after.route and after.route ~= before.route then
    redis.call("SADD", prefix .. "routes", after.route)
  end
end

local function key_and_time(member)
  return string.sub(member, WIDTH + 1), string.sub(member, 1, WIDTH)
end

-- Gives each member to `visit`, until that returns true.
local function walk(index, step, visit)
  local from = "-"
  repeat
    local members = redis.call("ZRANGEBYLEX", prefix .. index, from, "+", "LIMIT", 0, step)
    for _, member in ipairs(members) do
      if visit(key_and_time(member)) then return end
      from = "(" .. member
    end
    local is_last = #members < step
    step = STEP
  until is_last
end

local function set_of(list)
  if list == NOTHING then return nil end
  local set = {}
  for _, each in ipairs(list) do set[each] = true end
  return set
end

-- Three items for each row, as a node is slow to parse nested lists.
local function append(list, key, head, body)
  local n = #list
  list[n + 1], list[n + 2], list[n + 3] = key, head, body
end

function calls.select(keys)
  local found = {}
  for _, key in ipairs(keys) do
    local head, body = unpack(redis.call("HMGET", prefix .. "row:" .. key, "head", "body"))
    if head then append(found, key, head, body) end
  end
  return found
end

function calls.apply(bundles)
  local held = {}
  for n, changes in ipairs(bundles) do
    local heads = {}
    held[n] = 1
    for i, change in ipairs(changes) do
      local head = head_of(change[1]) or {}
      if (head.version or NOTHING) ~= change[2] then held[n] = 0 end
      heads[i] = head
    end
    for i, change in ipairs(held[n] == 1 and changes or {}) do
      store(change[1], heads[i], change[3], change[4])
    end
  end
  return held
end

-- Of two numbers of up to 53 bits. Lua's own takes 32.
local function xor(a, b)
  local half = 2 ^ 27
  local high = bit.bxor(math.floor(a / half), math.floor(b / half))
  return high * half + bit.bxor(a % half, b % half)
end

-- Leases the job if it may, and otherwise hides the message. Returns what the node must know.
local function take(key, head, asked)
  local claim, values = head.leasable and asked.claims[head.task], {due = asked.hidden_until}
  if claim then
    values = {
      version = string.format(NUMBER, xor(head.version, asked.token)),
      attempt = string.format(NUMBER, head.attempt + 1),
      claim = claim, started_at = asked.now, state = asked.leased.state,
      lane = asked.leased.lane, lane_at = asked.ends, route = NOTHING, due = NOTHING, reason = NOTHING,
    }
  end
  store(key, head, values, NOTHING)
  return {values.version, head.format, claim or NOTHING, head.route, head.due, head.ticket}
end

local function is_wanted(head, asked, own, others)
  if head.format > asked.format then return false end
  if not own or own[head.task or ""] then return true end
  return others and head.task and head.due <= asked.strays_due and not others[head.task]
end

function calls.claim(asked)
  local own, taken, next_due = set_of(asked.tasks), {}, {}
  for _, pool in ipairs(asked.pools) do
    local queues, free = unpack(pool)
    for _, queue in ipairs(queues) do
      local left, following = asked.left_to_others[queue], nil
      local others = left and set_of(left)
      if free > 0 then
        walk("route:" .. queue, 8, function(key, due)
          local text, body = unpack(redis.call("HMGET", prefix .. "row:" .. key, "head", "body"))
          local head = cjson.decode(text)
          if not is_wanted(head, asked, left and own, others) then return end
          if due > asked.now then
            following = due
          else
            append(taken, key, cjson.encode(take(key, head, asked)), body)
            free = free - 1
          end
          return following or free == 0
        end)
      end
      following = free == 0 and asked.now or following
      if following then next_due[#next_due + 1] = {queue, following} end
    end
  end
  return {calls.select(asked.pauses), taken, next_due}
end

local function matches(head, where)
  for column, value in pairs(where) do
    if head[column] ~= value then return false end
  end
  return true
end

function calls.entries(page)
  local found, is_filtered = {}, next(page.where)
  local members = redis.call(page.descending and "ZREVRANGEBYLEX" or "ZRANGEBYLEX",
    prefix .. page.index, page.from, page.to, "LIMIT", page.skip, is_filtered and -1 or page.limit)
  for _, member in ipairs(members) do
    local key, at = key_and_time(member)
    if not is_filtered or matches(head_of(key), page.where) then found[#found + 1] = {at, key} end
    if #found == page.limit then break end
  end
  return found
end

function calls.look(lanes)
  -- This changes nothing, and fails on a server that has become a replica.
  redis.call("DEL", prefix .. "nothing")
  local time = redis.call("TIME")
  local found = {{"clock", "", time[1] .. string.format("%06d", time[2])}}
  local function add_first(part, name, index)
    local first = redis.call("ZRANGE", prefix .. index .. name, 0, 0)[1]
    if first then found[#found + 1] = {part, name, string.sub(first, 1, WIDTH)} end
  end
  for _, route in ipairs(redis.call("SMEMBERS", prefix .. "routes")) do
    add_first("due", route, "route:")
  end
  for _, lane in ipairs(lanes.swept) do add_first("lanes", lane, "lane:") end
  walk("lane:" .. lanes.nodes, STEP, function(key)
    found[#found + 1] = {"nodes", key, head_of(key).version}
  end)
  return found
end

return calls[ARGV[2]](cjson.decode(ARGV[3]))
