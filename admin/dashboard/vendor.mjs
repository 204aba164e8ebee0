// Checks that assets/uplot is a copy of the package that package-lock.json pins or, with --write, makes it one.
import { copyFileSync, readFileSync } from 'node:fs'
import { basename } from 'node:path'

for (const file of ['LICENSE', 'dist/uPlot.esm.js', 'dist/uPlot.min.css']) {
  const pinned = `node_modules/uplot/${file}`
  const copy = `assets/uplot/${basename(file)}`
  if (process.argv.includes('--write')) {
    copyFileSync(pinned, copy)
  } else if (!readFileSync(pinned).equals(readFileSync(copy))) {
    console.error(`${copy} differs from ${pinned}; run: npm run vendor`)
    process.exitCode = 1
  }
}
