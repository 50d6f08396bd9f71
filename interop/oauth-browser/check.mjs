import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js'
import { chromium } from 'playwright-core'
import { robot, startServers } from './servers.mjs'

const servers = await startServers()
const configDir = join(process.env.XDG_CONFIG_HOME, 'kitbag')
await mkdir(configDir, { recursive: true })
await writeFile(join(configDir, 'mcp.json'), JSON.stringify({
  mcpServers: {
    notes: { type: 'http', url: servers.resource },
    robot: { type: 'http', url: servers.resource, oauth: { grant: 'client_credentials', ...robot } },
  },
}))

// kitbag's $BROWSER leaves the URL in a file, for Chromium to pick up.
const opened = resolve('opened')
process.env.BROWSER = resolve('browser')
await writeFile(process.env.BROWSER, `#!/bin/sh\nprintf %s "$1" >"${opened}.new" && mv "${opened}.new" "${opened}"\n`, { mode: 0o755 })

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update', '--disable-sync'],
})
const page = await browser.newPage()
// The provider's pages import a web font.
await page.route((url) => url.hostname !== '127.0.0.1', (route) => route.abort())

/** Signs in if asked to, agrees, and returns the text of the consent page. */
async function consent(url) {
  await page.goto(url)
  if (await page.locator('[name=login]').count()) {
    await page.fill('[name=login]', 'test-user')
    await page.fill('[name=password]', 'any')
    await page.getByRole('button', { name: 'Sign-in' }).click()
  }
  const agree = page.getByRole('button', { name: 'Continue' })
  await agree.waitFor()
  const asked = await page.innerText('body')
  await agree.click()
  await page.getByText('kitbag is logged in to notes').waitFor()
  return asked
}

function kitbag(args, wantCode = 0) {
  return new Promise((done, fail) => execFile('kitbag', args, { timeout: 120_000 }, (error, stdout, stderr) => {
    const code = error ? error.code : 0
    if (code === wantCode) done((stdout + stderr).trim())
    else fail(new Error(`kitbag ${args.join(' ')} exited ${code}, not ${wantCode}:\n${stdout}${stderr}`))
  }))
}

async function login() {
  await rm(opened, { force: true })
  const [, asked] = await Promise.all([kitbag(['login', 'notes']), (async () => {
    let url
    while (!(url = await readFile(opened, 'utf8').catch(() => ''))) await sleep(50)
    return consent(url)
  })()])
  return asked
}

const refreshes = () => servers.grants.filter((grant) => grant.type === 'refresh_token').length
const revokeAccessToken = () => servers.lastToken.destroy()

async function step(name, check) {
  await check()
  console.log(`ok ${name}`)
}

await step('a call before the login names the command', async () => {
  assert.match(await kitbag(['call', 'notes.whoami'], 4), /kitbag login notes/)
})

await step('login, with consent', async () => {
  servers.tokenSeconds = 2
  assert.match(await login(), /notes:read/)
  servers.tokenSeconds = 3600
  assert.equal(servers.registrations, 1)
})

await step('twenty processes meet the expired token and refresh it once', async () => {
  await sleep(2100)
  const spent = servers.lastRefreshToken.jti
  const answers = await Promise.all(Array.from({ length: 20 }, () => kitbag(['call', 'notes.whoami'])))
  assert.deepEqual(answers, Array(20).fill('test-user'))
  assert.equal(refreshes(), 1)
  assert.notEqual(servers.lastRefreshToken.jti, spent, 'the provider did not rotate the refresh token')
})

await step('refresh on 401', async () => {
  await revokeAccessToken()
  assert.equal(await kitbag(['call', 'notes.whoami']), 'test-user')
  assert.equal(refreshes(), 2)
})

await step('step-up keeps the old scope and the registration', async () => {
  assert.match(await kitbag(['call', 'notes.write'], 4), /notes:write[^]*kitbag login notes/)
  assert.match(await login(), /notes:write/)
  assert.equal(await kitbag(['call', 'notes.write']), 'write 1')
  assert.equal(await kitbag(['call', 'notes.whoami']), 'test-user')
  assert.equal(servers.registrations, 1)
})

await step('auth shows scopes and no token', async () => {
  const shown = await kitbag(['auth', '--json'])
  assert.deepEqual(JSON.parse(shown).logins[0].scopes, ['notes:read', 'notes:write'])
  for (const { jti } of [servers.lastToken, servers.lastRefreshToken]) assert.ok(!shown.includes(jti))
})

await step('logout revokes the refresh token', async () => {
  const stillValid = () => servers.provider.RefreshToken.find(servers.lastRefreshToken.jti)
  assert.ok(await stillValid())
  await kitbag(['logout', 'notes'])
  assert.equal(await stillValid(), undefined)
  await kitbag(['call', 'notes.whoami'], 4)
})

await step('under serve, a host logs in and steps up by URL elicitation', async () => {
  const host = new Client({ name: 'host', version: '1.0.0' }, { capabilities: { elicitation: { url: {} } } })
  let elicitations = 0
  host.setRequestHandler(ElicitRequestSchema, async ({ params }) => {
    elicitations++
    await consent(params.url)
    return { action: 'accept' }
  })
  await host.connect(new StdioClientTransport({ command: 'kitbag', args: ['serve', '--expose', 'search'], env: process.env }))
  const call = async (tool_name) =>
    (await host.callTool({ name: 'skill_mcp', arguments: { mcp_name: 'notes', tool_name } })).content[0].text
  assert.equal(await call('whoami'), 'test-user')
  assert.equal(await call('write'), 'write 2')
  assert.equal(elicitations, 2)
  await host.close()
})

await step('client credentials need no browser', async () => {
  assert.equal(await kitbag(['call', 'robot.whoami']), 'robot')
})

await step('every token request names the resource', async () => {
  assert.deepEqual([...new Set(servers.grants.map((grant) => grant.resource))], [servers.resource])
})

await browser.close()
servers.close()
