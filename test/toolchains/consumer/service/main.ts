import { report } from './report'

void report().then(console.log)
